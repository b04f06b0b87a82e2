apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  completions: 3 # the number of nodes
  template:
    spec:
      containers:
        - name: nccl-diag
          args:
            - launch
            - --kubernetes
            - --
            - run
            - --machine-type=cpu
            - --backend=cpu
            - --report=/report/$(NCCL_DIAG_POD).json
