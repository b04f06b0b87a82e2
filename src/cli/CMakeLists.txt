find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nccl-diag ${sources})
target_link_libraries(nccl-diag PRIVATE
  CLI11::CLI11
  diag_compare
  diag_facts
  diag_import
  diag_render
  diag_report
  diag_rules
)
nccl_diag_precompile(nccl-diag <CLI/CLI.hpp>)
set_target_properties(nccl-diag PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS nccl-diag)
