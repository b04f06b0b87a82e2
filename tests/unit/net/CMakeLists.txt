nccl_diag_test(net unit diag_net)
