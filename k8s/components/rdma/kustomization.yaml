# RDMA pins more memory than a pod's limit allows. IPC_LOCK lifts the limit, but only for UID 0.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: job.yaml
