# Keeps whole reports on the claim nccl-diag-reports, which every pod mounts: use ReadWriteMany.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: job.yaml
