# One static library for each folder of src/, and one test program for each folder of tests/unit/.

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${NCCL_DIAG_WERROR}>>:-Werror>"
  # GCC 12 reports these inside libstdc++'s own string and optional code (GCC bugs 105329, 80635).
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,Clang>,$<BOOL:${NCCL_DIAG_PCH}>>:SHELL:-Xclang -fno-pch-timestamp>")

# nccl_diag_add_folders(PARENT [FIRST]): FIRST holds the precompiled header that the others share.
function(nccl_diag_add_folders parent)
  set(root ${CMAKE_CURRENT_SOURCE_DIR}/${parent})
  file(GLOB lists CONFIGURE_DEPENDS ${root}/*/CMakeLists.txt)
  if(ARGN)
    list(REMOVE_ITEM lists ${root}/${ARGN}/CMakeLists.txt)
    add_subdirectory(${parent}/${ARGN})
  endif()
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

function(nccl_diag_sources result)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB nested CONFIGURE_DEPENDS */*.cpp)
  foreach(source IN LISTS nested)
    get_filename_component(folder ${source} DIRECTORY)
    if(NOT EXISTS ${folder}/CMakeLists.txt)
      list(APPEND sources ${source})
    endif()
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(nccl_diag_precompile target)
  if(NCCL_DIAG_PCH)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <optional> <set> <thread>
      <fmt/format.h> <nlohmann/json.hpp> ${ARGN})
  endif()
endfunction()

# nccl_diag_module(NAME [LIBRARY...]): every .cpp of this folder, and of the subfolders that have no
# CMakeLists.txt, as diag_NAME.
function(nccl_diag_module name)
  nccl_diag_sources(sources)
  add_library(diag_${name} STATIC ${sources})
  target_include_directories(diag_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(diag_${name} PUBLIC ${ARGN})
  if(name STREQUAL base)
    nccl_diag_precompile(diag_base)
  elseif(NCCL_DIAG_PCH)
    target_precompile_headers(diag_${name} REUSE_FROM diag_base)
  endif()
endfunction()

# nccl_diag_test(NAME LABEL [LIBRARY...]): every .cpp of this folder, as NAME_test.
# LABEL is `unit` (also run under the sanitizers), `system` (starts the built program) or `modelled`
# (starts it on stand-ins, whose transfers mostly wait, so that more can run at once).
function(nccl_diag_test name label)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gtest_main ${ARGN})
  if(NCCL_DIAG_PCH)
    target_precompile_headers(${name}_test REUSE_FROM test_support)
  endif()
  # One set of flags for libraries and programs, so that they can share a precompiled header.
  # Optimising test code would take longer than running it.
  set_target_properties(${name}_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name}_test PRIVATE -fPIC -O0)
  add_dependencies(${label}_tests ${name}_test)
  if(NOT label STREQUAL unit)
    add_dependencies(${name}_test nccl-diag)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()
