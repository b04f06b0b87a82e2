nccl_diag_module(net diag_base)
