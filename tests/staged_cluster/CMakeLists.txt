add_library(staged_cluster STATIC staged_cluster.cpp)
# With the stand-in already loaded, dlopen finds it by its name.
target_link_libraries(staged_cluster PUBLIC
  diag_facts diag_logs diag_rules staged_machine -Wl,--no-as-needed standin_nvml)
target_compile_options(staged_cluster PRIVATE -O0)
