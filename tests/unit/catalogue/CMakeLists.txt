nccl_diag_test(catalogue unit diag_rules)
