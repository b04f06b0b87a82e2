nccl_diag_module(backend diag_collective diag_report)
nccl_diag_add_folders(.)
