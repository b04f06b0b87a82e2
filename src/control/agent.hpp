#pragma once

#include "bootstrap/bootstrap.hpp"

namespace diag::control {

// Passes the coordinator's tasks to a worker and watches over it, until the run is over, a signal
// comes or the coordinator falls silent. The worker never outlives it. Returns the exit code
// that the coordinator gave, or else that of an incomplete run.
int run_agent(int rank, const bootstrap::CoordinatorAddress& coordinator_address,
              double join_timeout_s);

}  // namespace diag::control
