# What `cluster` needs to start, on any architecture.
add_custom_target(test_cluster)
add_dependencies(test_cluster nccl-diag standin standin_nvml stage-machine)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
add_compile_options(-O0)

add_library(fake_machine SHARED
  bind.cpp cuda_device.cpp cuda_memory.cpp device_memory.cpp imports.cpp verbs.cpp)
target_link_libraries(fake_machine PUBLIC standin_core PRIVATE nvidia_headers ${CMAKE_DL_LIBS})

add_library(efa_plugin SHARED efa_plugin.cpp)
target_link_libraries(efa_plugin PRIVATE fake_machine)
set_target_properties(efa_plugin PROPERTIES OUTPUT_NAME nccl-net
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/efa)
add_dependencies(test_cluster efa_plugin)

function(real_nccl_library version packaged)
  set(target real_nccl_${version})
  add_library(${target} SHARED nccl_api.cpp)
  target_link_libraries(${target} PRIVATE fake_machine)
  define_nccl_version(${target} ${version})
  target_compile_definitions(${target} PRIVATE
    PACKAGED_NCCL="${nvidia_deps}/${packaged}/lib/libnccl.so.2"
    STANDIN_NCCL="$<TARGET_FILE:standin_nccl_${version}>")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nccl SOVERSION 2
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nccl-${version})
  # Where `cluster` and the tests look for the package.
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nccl-${version})
  file(CREATE_LINK ${nvidia_deps}/${packaged}/lib
    ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nccl-${version}/packaged SYMBOLIC)
  add_dependencies(test_cluster ${target})
endfunction()

foreach(version 2.23.4 2.26.5 2.27.7)
  real_nccl_library(${version} nvidia-nccl-cu12-${version}/nvidia/nccl)
endforeach()
real_nccl_library(2.32.3 conda-nccl-2.32.3)
