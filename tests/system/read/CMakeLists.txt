nccl_diag_test(read_system system)
