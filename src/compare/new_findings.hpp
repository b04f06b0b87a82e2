#pragma once

#include "report/report.hpp"

namespace diag::compare {

// The faults and warnings that only the new run has. A library that hangs or corrupts data can be
// as fast as the old one where it does finish, and a run leaves a faulty node out of its sweeps.
std::vector<Finding> new_findings(const Report& old, const Report& now);

}  // namespace diag::compare
