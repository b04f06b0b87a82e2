nccl_diag_test(machine unit diag_rules)
