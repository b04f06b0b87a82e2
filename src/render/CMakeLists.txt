nccl_diag_module(render diag_report)
