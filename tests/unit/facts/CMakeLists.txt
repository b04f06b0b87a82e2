# With the stand-in already loaded, dlopen finds it by its name.
nccl_diag_test(facts unit diag_facts diag_logs staged_machine -Wl,--no-as-needed standin_nvml)
