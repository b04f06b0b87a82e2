nccl_diag_test(kubernetes unit diag_launch diag_compare)
