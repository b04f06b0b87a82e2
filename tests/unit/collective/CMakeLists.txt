nccl_diag_test(collective unit diag_collective)
