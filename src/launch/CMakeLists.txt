nccl_diag_module(launch diag_run)
