nccl_diag_test(rules unit staged_cluster)
