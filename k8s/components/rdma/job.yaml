apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      securityContext:
        runAsNonRoot: false
        runAsUser: 0
      containers:
        - name: nccl-diag
          securityContext:
            capabilities:
              add: [IPC_LOCK]
