nccl_diag_module(rules diag_report)
