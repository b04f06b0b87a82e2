add_library(standin_nvml SHARED nvml_api.cpp nccl_calls.cpp)
target_link_libraries(standin_nvml PRIVATE nvidia_headers)
target_compile_options(standin_nvml PRIVATE -O0)
set_target_properties(standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

add_library(sysfs_tree STATIC sysfs_tree.cpp)
target_link_libraries(sysfs_tree PUBLIC standin_core fmt::fmt)
target_compile_options(sysfs_tree PRIVATE -O0)

add_executable(stage-machine stage_machine.cpp)
target_link_libraries(stage-machine PRIVATE sysfs_tree)
target_compile_options(stage-machine PRIVATE -O0)

add_library(staged_machine STATIC staged_machine.cpp)
target_link_libraries(staged_machine PUBLIC sysfs_tree test_support)
target_compile_options(staged_machine PRIVATE -O0)
add_dependencies(staged_machine standin_nvml)
if(NCCL_DIAG_PCH)
  target_precompile_headers(staged_machine REUSE_FROM test_support)
endif()
