#pragma once

#include "report/report.hpp"

namespace diag::launch {

// The kubelet rotates a log at 10 MiB, and `kubectl logs` shows only the newest file.
inline constexpr size_t kLongestLogLineBytes = 4 << 20;

// The report as one line, which gives up detail until it fits, but never a finding, a gap or a
// node's verdict. The warning that says so is added to `report` too, so that all copies agree.
std::string fit_to_log_line(Report& report, const std::string& report_path,
                            size_t limit_bytes = kLongestLogLineBytes);

}  // namespace diag::launch
