nccl_diag_test(cpu_system system)
