#pragma once

#include "report/report.hpp"

namespace diag::launch {

// Continues a report with that of a later mpirun over some of the same nodes. Ranks keep their
// first numbers, and nothing that was measured or found at fault is lost. Pure.
Report continue_report(const Report& earlier, Report later);

}  // namespace diag::launch
