nccl_diag_module(logs diag_report)
