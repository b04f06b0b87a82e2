# Multi-node NVLink, through NVIDIA's DRA driver.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - compute-domain.yaml
patches:
  - path: job.yaml
