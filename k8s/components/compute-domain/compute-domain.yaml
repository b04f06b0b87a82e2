apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: nccl-diag
spec:
  numNodes: 2 # wired
  channel:
    resourceClaimTemplate:
      name: nccl-diag-imex-channel
