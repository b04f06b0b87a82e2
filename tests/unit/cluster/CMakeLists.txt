nccl_diag_test(cluster unit diag_cluster)
