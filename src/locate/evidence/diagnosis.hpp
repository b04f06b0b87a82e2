#pragma once

#include <array>
#include <vector>

#include "locate/evidence/pair_results.hpp"
#include "locate/policy.hpp"
#include "report/finding.hpp"

// The smallest diagnosis of one fault mode in the results, and the probes that would settle
// it. It is worked out afresh after each round, so new evidence can overturn any part of it.
namespace diag::locate {

// What the readings behind a fault come to.
struct FaultMetrics {
  bool confirmed = false;
  Direction direction = Direction::kBoth;
  double ratio = 0;
  double reached = 0;  // GB/s, or microseconds for latency
  int readings = 0;
  int isolated_readings = 0;
};

// How an endpoint's readings spread, beside those of the others.
struct Swings {
  int low_readings = 0;
  int readings = 0;
  int other_low_readings = 0;
  int other_readings = 0;
  double lowest_ratio = 1;

  // At most this likely, if low readings fell on all endpoints alike.
  double chance() const;
};

struct EndpointFault {
  int endpoint = 0;
  FaultMetrics metrics;
  std::vector<int> partners;     // healthy endpoints with which it showed
  std::optional<Swings> swings;  // if it comes and goes
};

struct PathFault {
  Pair pair;
  FaultMetrics metrics;
  bool ends_cleared = false;  // each endpoint is fine with another partner
};

struct Boundary {
  int pairing_group = 0;
  std::array<std::vector<int>, 2> sides;
  FaultMetrics metrics;
};

struct PairingGroupFault {
  int pairing_group = 0;
  std::vector<int> endpoints;
  FaultMetrics metrics;
  bool partly = false;  // some pairs are fine, but no two groups explain the others
  bool may_be_design = false;
};

struct RetestRequest {
  enum class Need {
    kAnyLoad,  // only a good reading would tell something, or load does not matter
    kScreen,   // a first retest: a light load will do if there are too many for an isolated round
    kIsolated,
  };
  int endpoint = 0;
  std::vector<int> partners;  // best first
  Need need = Need::kIsolated;
  bool joins = false;       // part of sorting the endpoints into groups
  bool fresh_path = false;  // a pair that read low once, and has not been retested
  bool watches = false;     // nothing is low now, but the endpoint is not yet shown to be fit
};

struct Diagnosis {
  Thresholds thresholds;  // as widened for the noise
  std::vector<EndpointFault> endpoints;
  std::vector<PathFault> paths;
  std::vector<Boundary> boundaries;
  std::vector<PairingGroupFault> pairing_groups;
  std::vector<PathFault> recovered;     // clearly bad once, and fine since
  std::vector<int> unproven;            // endpoints in whose readings a failing loss could hide
  std::vector<RetestRequest> requests;  // most urgent first
};

// The results must be graded. Endpoints that are `left_out` are neither judged nor used as
// partners.
Diagnosis diagnose(const PairResults& pair_results, const Policy& policy,
                   std::vector<bool> left_out);

}  // namespace diag::locate
