nccl_diag_module(import diag_locate diag_logs diag_rules)
