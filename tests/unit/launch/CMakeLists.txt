nccl_diag_test(launch unit diag_launch)
add_subdirectory(kubernetes)
