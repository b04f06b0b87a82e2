# CPack runs this between installing and compressing.
execute_process(
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/bundle ${CPACK_TEMPORARY_DIRECTORY} ${CPACK_NCCL_DIAG_BUILD_DIR}
  COMMAND_ERROR_IS_FATAL ANY)
