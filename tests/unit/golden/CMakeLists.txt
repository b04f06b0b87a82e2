nccl_diag_test(golden unit simulation staged_cluster diag_import)
