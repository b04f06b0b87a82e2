#pragma once

#include <map>
#include <span>

#include "locate/evidence/diagnosis.hpp"

// The parts of diagnose(): one pairing group's readings as each endpoint saw them, and the steps
// over them.
namespace diag::locate {

inline constexpr int kOut = 0;
inline constexpr int kIn = 1;

// A reading, seen from one of its endpoints.
struct Sample {
  int peer = 0;
  int round = 0;
  bool isolated = false;
  std::array<double, 2> ratio{};         // out and in, against the same round
  std::array<double, 2> reached{};       // GB/s, or microseconds
  std::array<double, 2> level = {1, 1};  // that round's healthy rate over the established one

  // A slow round must not clear an endpoint, and a fast one must not accuse a path.
  double strict(int way) const { return ratio[way] * std::min(1.0, level[way]); }
  double lenient(int way) const { return ratio[way] * std::max(1.0, level[way]); }
  double worst() const { return std::min(lenient(kOut), lenient(kIn)); }
  void turn_round() {
    for (std::array<double, 2>* both : {&ratio, &reached, &level})
      std::swap((*both)[kOut], (*both)[kIn]);
  }
};
using Samples = std::vector<Sample>;

struct EndpointHistory {
  Samples samples;                // oldest first
  std::array<bool, 2> suspect{};  // out and in
  // For a suspect, the readings that count against it are those from this round on.
  std::array<int, 2> since{};
  bool suspected() const { return suspect[kOut] || suspect[kIn]; }
};

// Every reading of one pair of unsuspected endpoints, seen from pair.a.
struct PathCase {
  Pair pair;
  Samples samples;
  Samples bad;  // those since the last fine one
};

struct GroupAnalysis {
  const PairResults& pair_results;
  const Policy& policy;
  Thresholds thresholds;
  int extra_confirmations = 0;  // where dips are common, it takes more to rule out chance
  std::vector<EndpointHistory>& histories;  // by endpoint
  std::vector<int> members;
  Diagnosis& diagnosis;

  std::vector<int> trusted;  // members that have readings and are not suspected
  std::vector<PathCase> paths;
  // While a boundary stands: its groups, largest first, and each member's place among them.
  std::vector<std::vector<int>> groups;
  std::map<int, int> group_of;

  bool hard() const { return is_hard(policy.mode); }
  int pairing_group() const { return pair_results.endpoints()[members.front()].pairing_group; }
  // A few of `endpoints` for `endpoint` to meet, starting at a place that moves with each round.
  std::vector<int> candidates(int endpoint, std::span<const int> endpoints,
                              const Samples& avoid) const;
  // Sums up bad readings. Isolated ones decide if there are any, and `confirmations` of them
  // confirm.
  FaultMetrics metrics_of(const std::array<Samples, 2>& bad, int confirmations) const;
  // The same, for the directions in which the readings are below `limit`.
  FaultMetrics metrics_below(const Samples& samples, double limit, int confirmations) const;
};

std::vector<int> distinct_peers(const Samples& samples);

// Each step adds to the diagnosis.
void find_suspects(GroupAnalysis& analysis);
void collect_paths(GroupAnalysis& analysis);
// False while the groups are still being sorted out, since until then nothing can be confirmed.
bool judge_groups(GroupAnalysis& analysis);
void judge_endpoints(GroupAnalysis& analysis, bool settled);
void judge_paths(GroupAnalysis& analysis, bool settled);
void judge_whole_group(GroupAnalysis& analysis);

// These follow once every group has been through the steps above.
// Returns the endpoints whose speed comes and goes, and asks for more readings of those that may.
std::vector<EndpointFault> find_erratic(std::vector<GroupAnalysis>& groups);
void find_unproven(GroupAnalysis& analysis);
// False if an endpoint with no low reading is thereby shown to be fit.
bool needs_proof(const PairResults& pair_results, const Policy& policy);
// Above this ratio, one reading shows that there is no failing loss.
double proving_ratio(const Policy& policy, double noise);

}  // namespace diag::locate
