nccl_diag_test(base unit)
