# Lets the pods onto GPU nodes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: job.yaml
