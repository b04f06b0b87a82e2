add_executable(facts_benchmark facts_benchmark.cpp)
target_link_libraries(facts_benchmark PRIVATE
  diag_facts diag_rules staged_machine -Wl,--no-as-needed standin_nvml)
if(NCCL_DIAG_PCH)
  target_precompile_headers(facts_benchmark REUSE_FROM test_support)
endif()
set_target_properties(facts_benchmark PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(facts_benchmark PRIVATE -fPIC -O0)
