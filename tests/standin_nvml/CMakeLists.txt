add_library(standin_nvml SHARED nvml_api.cpp)
target_link_libraries(standin_nvml PRIVATE nvidia_headers)
target_compile_options(standin_nvml PRIVATE -O0)
set_target_properties(standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

add_library(staged_machine STATIC staged_machine.cpp)
target_link_libraries(staged_machine PUBLIC test_support)
target_compile_options(staged_machine PRIVATE -O0)
add_dependencies(staged_machine standin_nvml)
if(NCCL_DIAG_PCH)
  target_precompile_headers(staged_machine REUSE_FROM test_support)
endif()
