nccl_diag_test(logs unit diag_logs)
