# Built by scripts/fuzz, which instruments every library for libFuzzer.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_input fuzz_input.cpp)
  target_include_directories(fuzz_input PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_input PRIVATE diag_import diag_compare diag_render)
  target_link_options(fuzz_input PRIVATE -fsanitize=fuzzer)
endif()
