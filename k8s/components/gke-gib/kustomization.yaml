# Mounts the network plugin that Google's nccl-rdma-installer DaemonSet puts on each node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: job.yaml
