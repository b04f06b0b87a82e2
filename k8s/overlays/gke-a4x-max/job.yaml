apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  completions: 2 # the number of nodes
  template:
    spec:
      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-gb300
        kubernetes.io/arch: arm64
      # Kustomize replaces these two lists rather than merging them.
      resourceClaims:
        - name: imex-channel
          resourceClaimTemplateName: nccl-diag-imex-channel
        - name: rdma
          resourceClaimTemplateName: nccl-diag-rdma
      containers:
        - name: nccl-diag
          args:
            - launch
            - --kubernetes
            - --
            - run
            - --machine-type=gke-a4x-max
            - --backend=nccl
            - --report=/report/$(NCCL_DIAG_POD).json
          resources:
            limits:
              nvidia.com/gpu: 4
            claims:
              - name: imex-channel
              - name: rdma
