apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      volumes:
        - name: report
          emptyDir: null
          persistentVolumeClaim:
            claimName: nccl-diag-reports
