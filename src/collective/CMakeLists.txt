nccl_diag_module(collective diag_base)
# Every byte that the cpu backend moves passes through these loops, so every build optimises them.
# The sanitizers' checks keep some from being vectorised, which is no cause for a warning.
set_source_files_properties(host_data.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-ftree-vectorize;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>"
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
