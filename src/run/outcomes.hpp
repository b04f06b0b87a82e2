#pragma once

#include "run/comm.hpp"

// Findings about a whole collective, where no retest has singled anything out. Each is a first
// sighting, and its case is kept for the retest.
namespace diag::run {

// Empty if the communicator's last operation left the right data.
std::optional<Finding> corruption_finding(RunContext& context, const Comm& comm);
Finding failure_finding(RunContext& context, const Comm& comm);
// The same for any finding about what the communicator last did.
Finding first_sighting(RunContext& context, const Comm& comm, Finding finding);

}  // namespace diag::run
