#pragma once

#include <array>
#include <vector>

#include "diagnose/ledger.hpp"
#include "diagnose/policy.hpp"
#include "report/finding.hpp"

// The smallest explanation of one symptom in a ledger, and the probes that would settle it.
// It is worked out afresh after each round, so new evidence can overturn any part of it.
namespace diag::locate {

// What the readings behind a fault come to.
struct Extent {
  bool confirmed = false;
  Direction direction = Direction::kBoth;
  double share = 0;
  double reached = 0;  // GB/s, or microseconds for latency
  int readings = 0;
  int quiet_readings = 0;
};

struct EndFault {
  int end = 0;
  Extent extent;
  std::vector<int> partners;  // healthy ends with which it showed
};

struct PathFault {
  Pair pair;
  Extent extent;
  bool ends_cleared = false;  // each end is fine with another partner
};

struct Split {
  int pool = 0;
  std::array<std::vector<int>, 2> sides;
  Extent extent;
};

struct PoolFault {
  int pool = 0;
  std::vector<int> ends;
  Extent extent;
  bool partly = false;  // some pairs are fine, but no two groups explain the others
};

struct Wish {
  enum class Need {
    kAnyLoad,  // only a good reading would tell something, or load does not matter
    kScreen,   // a first retest: a light load will do if there are too many for a quiet round
    kQuiet,
  };
  int end = 0;
  std::vector<int> partners;  // best first
  Need need = Need::kQuiet;
  bool joins = false;       // part of sorting the ends into groups
  bool fresh_path = false;  // a pair that read low once, and has not been retested
};

struct Explanation {
  Thresholds thresholds;  // as widened for the noise
  std::vector<EndFault> ends;
  std::vector<PathFault> paths;
  std::vector<Split> splits;
  std::vector<PoolFault> pools;
  std::vector<PathFault> recovered;  // clearly bad once, and fine since
  std::vector<Wish> wishes;          // most urgent first
};

// The ledger must be graded. Ends that are `left_out` are neither judged nor used as partners.
Explanation explain(const Ledger& ledger, const Policy& policy, const std::vector<bool>& left_out);

}  // namespace diag::locate
