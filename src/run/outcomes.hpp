#pragma once

#include "run/team.hpp"

// Findings about a whole collective, where no retest has singled anything out.
namespace diag {

// Empty if the team's last operation left the right data.
std::optional<Finding> corruption_finding(const Job& job, const Team& team);
Finding failure_finding(const Job& job, const Team& team);

}  // namespace diag
