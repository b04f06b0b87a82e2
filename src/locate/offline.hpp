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
  bool crashed = false;            // its error does not point to the network
  std::vector<std::string> nccl_warnings;
  std::string remark;  // a sentence that quotes the warning that matters
};

struct OfflineDiagnosis {
  std::vector<Finding> findings;
  std::vector<Gap> gaps;  // speed that was not judged, and low readings that stand alone
  // Positions of the crashes that no faulty node explains. Every other failed run is part of
  // exactly one finding.
  std::vector<size_t> unplaced;
};

// Judges the speed of measurements whose ranks lie on exactly two nodes.
OfflineDiagnosis diagnose_offline(const Report& report, const std::vector<FailedRun>& failed = {});

}  // namespace diag::locate
