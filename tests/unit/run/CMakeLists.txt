nccl_diag_test(run unit diag_run)
