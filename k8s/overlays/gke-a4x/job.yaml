apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  completions: 2 # the number of nodes
  template:
    metadata:
      annotations:
        networking.gke.io/default-interface: eth0
        networking.gke.io/interfaces: |
          [
            {"interfaceName": "eth0", "network": "default"},
            {"interfaceName": "eth2", "network": "rdma-0"},
            {"interfaceName": "eth3", "network": "rdma-1"},
            {"interfaceName": "eth4", "network": "rdma-2"},
            {"interfaceName": "eth5", "network": "rdma-3"}
          ]
    spec:
      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-gb200
        kubernetes.io/arch: arm64
      containers:
        - name: nccl-diag
          args:
            - launch
            - --kubernetes
            - --
            - run
            - --machine-type=gke-a4x
            - --backend=nccl
            - --report=/report/$(NCCL_DIAG_POD).json
          resources:
            limits:
              nvidia.com/gpu: 4
