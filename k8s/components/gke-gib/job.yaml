apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      containers:
        - name: nccl-diag
          volumeMounts:
            - name: gib
              mountPath: /usr/local/gib
              readOnly: true
      volumes:
        - name: gib
          hostPath:
            path: /home/kubernetes/bin/gib
