# `cpack` makes an archive that runs from any folder of a host with no MPI. See docs/run/hosts.md.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME nccl-diag-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/archive/Bundle.cmake)
set(CPACK_NCCL_DIAG_BUILD_DIR ${PROJECT_BINARY_DIR})
include(CPack)
