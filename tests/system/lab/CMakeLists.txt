nccl_diag_test(lab_system system)
