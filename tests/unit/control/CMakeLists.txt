nccl_diag_test(control unit diag_control)
