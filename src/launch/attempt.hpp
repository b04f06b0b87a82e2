#pragma once

#include "launch/mpirun.hpp"
#include "launch/orphans.hpp"

namespace diag::launch {

// What one mpirun came to.
struct Attempt {
  enum class End {
    kFinal,            // rank 0 sent its last report
    kStopped,          // by a signal or the deadline
    kCoordinatorLost,  // other ranks outlived rank 0
    kBroken,           // mpirun ended, or nothing more was heard
  };
  End end = End::kBroken;
  std::string reason;
  std::optional<Report> report;
  // The host whose MPI daemon mpirun says it lost. Open MPI 5 then ends the whole job.
  std::optional<std::string> lost_daemon;
  Orphans orphans;
};

// Follows rank 0 to the end, passing on what is meant for the user. `on_report` gets each version.
// Throws InputError if rank 0 refuses the options.
Attempt supervise(Mpirun& mpirun, const LaunchJob& job, double start_timeout_s, double deadline_s,
                  const std::function<void(const Report&)>& on_report);

}  // namespace diag::launch
