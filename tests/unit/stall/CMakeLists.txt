nccl_diag_test(stall unit diag_stall)
