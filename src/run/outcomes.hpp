#pragma once

#include "run/comm.hpp"

// Findings about a whole collective, where no retest has singled anything out.
namespace diag::run {

// Empty if the communicator's last operation left the right data.
std::optional<Finding> corruption_finding(const RunContext& context, const Comm& comm);
Finding failure_finding(const RunContext& context, const Comm& comm);

}  // namespace diag::run
