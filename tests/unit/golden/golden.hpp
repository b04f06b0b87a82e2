#pragma once

#include <functional>

#include "report/report.hpp"

namespace diag::test {

// Holds the findings and coverage of each seed's report to the line of that number in NAME.jsonl.
// Keys may be added. With NCCL_DIAG_UPDATE_GOLDEN=1 the file is written instead.
void expect_golden(const std::string& name, unsigned seeds,
                   const std::function<Report(unsigned seed)>& make_report);

}  // namespace diag::test
