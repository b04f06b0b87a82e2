apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
        # GKE taints its Arm nodes.
        - key: kubernetes.io/arch
          value: arm64
          effect: NoSchedule
