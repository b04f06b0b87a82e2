#pragma once

#include "cluster/roll.hpp"

namespace diag {

// Passes the coordinator's tasks to a worker and watches over it, until the run is over, a signal
// comes or the coordinator falls silent. The worker never outlives it. Returns an exit code.
int run_agent(int rank, const Invitation& invitation, double join_timeout_s);

}  // namespace diag
