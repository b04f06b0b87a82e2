nccl_diag_test(import unit diag_import diag_compare diag_render)
