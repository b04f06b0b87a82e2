nccl_diag_test(diagnose unit simulation)
