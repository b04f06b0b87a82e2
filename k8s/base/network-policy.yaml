# MPI, NCCL and Gloo choose their own ports, so this limits who may connect and not where.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nccl-diag
  labels:
    app.kubernetes.io/name: nccl-diag
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nccl-diag
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: nccl-diag
