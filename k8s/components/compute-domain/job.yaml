apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      resourceClaims:
        - name: imex-channel
          resourceClaimTemplateName: nccl-diag-imex-channel
      containers:
        - name: nccl-diag
          resources:
            claims:
              - name: imex-channel
