#pragma once

#include "report/report.hpp"

// Explains pairwise readings that cannot be taken again, such as a folder of nccl-tests logs.
namespace diag::locate {

// A run between two nodes that failed or never finished.
struct FailedRun {
  std::vector<std::string> nodes;  // its two nodes, named as in Report::ranks
  std::string collective;          // "unknown" where the log does not say
  std::string error;               // empty if the log just stops
  std::string source;              // "file:line"
};

// Looks only at measurements whose ranks lie on exactly two nodes, and judges only their speed.
// Every failed run is part of exactly one finding, so the caller must not report it again.
std::vector<Finding> diagnose_offline(const Report& report,
                                      const std::vector<FailedRun>& failed = {});

}  // namespace diag::locate
