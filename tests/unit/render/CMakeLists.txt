nccl_diag_test(render unit diag_render)
