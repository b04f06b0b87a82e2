add_executable(gpu-selftest selftest.cpp)
target_link_libraries(gpu-selftest PRIVATE diag_backend_device)
set_target_properties(gpu-selftest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
