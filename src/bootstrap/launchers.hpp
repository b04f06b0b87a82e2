#pragma once

#include "bootstrap/bootstrap.hpp"

namespace diag::bootstrap {

struct Place {
  int rank = 0;
  int ranks = 1;  // as far as the launcher says, to scale the timeouts
};

struct MeetOptions {
  std::vector<std::string> nics_under_test;
  double timeout_s = 0;
  // Past the timeout another thread calls this, and ends the process with the result.
  std::function<int()> on_timeout;
  std::function<int()> ranks_to_start;  // asked only where no launcher has started them
};

// One way in which ranks are started.
struct Launcher {
  std::optional<Place> (*detect)();  // empty unless it started this process
  Bootstrap (*meet)(const MeetOptions&);
};

// Throws InputError under a launcher whose ranks cannot meet, where every process would believe
// itself alone.
std::pair<const Launcher&, Place> find_launcher();

// mpirun, or srun with PMIx. It is done with MPI when it returns.
std::optional<Place> detect_mpi();
Bootstrap meet_over_mpi(const MeetOptions& options);

// No launcher: this process is rank 0, and starts the others as its children.
std::optional<Place> detect_none();
Bootstrap meet_locally(const MeetOptions& options);

}  // namespace diag::bootstrap
