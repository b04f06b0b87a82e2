nccl_diag_module(rules diag_topology)

# A build tree finds the files the way an installed program does: in share/, near the program.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/nccl-diag)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/machine-types
  ${PROJECT_BINARY_DIR}/share/nccl-diag/machine-types SYMBOLIC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/machine-types DESTINATION share/nccl-diag)
