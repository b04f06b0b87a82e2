#pragma once

#include <optional>
#include <string>
#include <vector>

namespace diag::launch {

struct DaemonLine {
  std::string daemon;
  std::vector<std::string> arguments;
};

// Open MPI 4's daemon, or Open MPI 5's. A path is not accepted.
inline bool is_mpi_daemon(const std::string& name) { return name == "orted" || name == "prted"; }

// Finds the daemon in the line that mpirun wrote for a remote shell, and removes the quoting from
// its arguments. The rest of the line, which sets paths and reads .profile, is dropped.
std::optional<DaemonLine> parse_daemon_line(const std::string& line);

}  // namespace diag::launch
