#pragma once

#include "report/report.hpp"

namespace diag::facts {

// A line for each GPU, NIC and finding of a report of facts, safe for a terminal.
std::string describe_facts(const Report& report);

}  // namespace diag::facts
