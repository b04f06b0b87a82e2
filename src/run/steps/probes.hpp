#pragma once

#include "run/comm.hpp"

namespace diag::run {

// Runs a round's probes, and adds their measurements to the report.
std::vector<locate::ProbeResult> run_probes(RunContext& context, const locate::Round& round,
                                            int round_number);

}  // namespace diag::run
