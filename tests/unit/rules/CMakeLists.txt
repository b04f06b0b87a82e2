nccl_diag_test(rules unit staged_cluster)
add_subdirectory(machine)
