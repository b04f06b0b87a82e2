# With the stand-in already loaded, dlopen finds it by its name.
nccl_diag_test(rules unit diag_rules diag_facts staged_machine -Wl,--no-as-needed standin_nvml)
