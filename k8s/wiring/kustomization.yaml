# Copies the node count, the image, the deadline and the Service's name to where else they are
# needed. It is listed under `transformers`, so it runs after an overlay's own changes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml
