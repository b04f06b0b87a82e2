find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(unit_tests)
add_custom_target(system_tests)
add_custom_target(modelled_tests)

# Gives the target VERSION, as ncclGetVersion would.
function(define_nccl_version target version)
  string(REGEX REPLACE "([0-9]+).([0-9]+).([0-9]+)" "\\1*10000+\\2*100+\\3" code ${version})
  math(EXPR code ${code})
  target_compile_definitions(${target} PRIVATE VERSION=${code})
endfunction()

nccl_diag_add_folders(. support)
nccl_diag_add_folders(unit)
nccl_diag_add_folders(system)
nccl_diag_add_folders(benchmarks)
