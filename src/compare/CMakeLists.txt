nccl_diag_module(compare diag_report)
