#pragma once

#include <unordered_set>

#include "diagnose/roster.hpp"

namespace diag::locate {

// Which NICs and paths have carried a link probe. One that failed was tested too.
class Tally {
 public:
  void record(const Roster& roster, const Probe& probe, const ProbeResult& result);
  void describe(const Roster& roster, Level level, Coverage& coverage) const;

 private:
  std::unordered_set<int> ranks_;
  std::unordered_set<uint64_t> paths_;
};

}  // namespace diag::locate
