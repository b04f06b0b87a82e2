nccl_diag_test(compare unit diag_compare)
