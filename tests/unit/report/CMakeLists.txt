nccl_diag_test(report unit)
