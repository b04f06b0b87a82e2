# Gives pod 0 the name by which the other pods find it.
apiVersion: v1
kind: Service
metadata:
  name: nccl-diag
  labels:
    app.kubernetes.io/name: nccl-diag
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: nccl-diag
