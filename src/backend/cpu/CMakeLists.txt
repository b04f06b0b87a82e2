find_package(Gloo REQUIRED)
nccl_diag_module(backend_cpu diag_backend gloo)
