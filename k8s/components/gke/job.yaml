apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-diag
spec:
  template:
    spec:
      containers:
        - name: nccl-diag
          # Without the script the run goes on, so that the report says what is wrong.
          command:
            - bash
            - -c
            - |
              arguments=("$@") && set --
              settings=/usr/local/gib/scripts/set_nccl_env.sh
              if [[ -e $settings ]]; then source "$settings"; fi
              export LD_LIBRARY_PATH=/opt/nccl/lib:$LD_LIBRARY_PATH
              exec nccl-diag "${arguments[@]}"
            - nccl-diag
          volumeMounts:
            - name: nvidia
              mountPath: /usr/local/nvidia
              readOnly: true
      volumes:
        - name: nvidia
          hostPath:
            path: /home/kubernetes/bin/nvidia
