apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  completions: 2 # the number of nodes
  template:
    spec:
      containers:
        - name: nccl-diag
          args:
            - launch
            - --kubernetes
            - --
            - run
            - --machine-type=generic
            - --backend=nccl
            - --report=/report/$(NCCL_DIAG_POD).json
          resources:
            limits:
              nvidia.com/gpu: 8 # every GPU of a node
