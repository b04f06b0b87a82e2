find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)
add_custom_target(system_tests)

nccl_diag_add_folders(. support)
nccl_diag_add_folders(unit)
nccl_diag_add_folders(system)
