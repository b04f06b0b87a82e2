nccl_diag_test(gpu_check system)
add_dependencies(gpu_check_test gpu-selftest standin standin_nvml)

add_test(NAME Archive COMMAND ${PROJECT_SOURCE_DIR}/scripts/ci/test-archive ${PROJECT_BINARY_DIR})
set_tests_properties(Archive PROPERTIES LABELS system TIMEOUT 300 SKIP_RETURN_CODE 77)
