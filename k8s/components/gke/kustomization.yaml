# Mounts GKE's driver, and loads Google's NCCL settings before the program starts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: job.yaml
