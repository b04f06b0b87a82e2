nccl_diag_test(bootstrap unit diag_bootstrap)
