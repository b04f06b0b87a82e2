nccl_diag_test(locate unit simulation)
