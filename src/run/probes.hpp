#pragma once

#include "run/team.hpp"

namespace diag {

// Runs a round's probes, and adds their measurements to the report.
std::vector<ProbeResult> run_probes(Job& job, const Round& round, int round_number);

// Whether the GPUs of several nodes share an NVLink domain.
bool has_multi_node_nvlink(const Report& report);

}  // namespace diag
