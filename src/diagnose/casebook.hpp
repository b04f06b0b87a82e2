#pragma once

#include <map>
#include <span>

#include "diagnose/explanation.hpp"

// The parts of explain(): one pool's readings as each end saw them, and the steps over them.
namespace diag::locate {

inline constexpr int kOut = 0;
inline constexpr int kIn = 1;

// A reading, seen from one of its ends.
struct Sight {
  int peer = 0;
  int round = 0;
  bool quiet = false;
  std::array<double, 2> share{};         // out and in, against the same round
  std::array<double, 2> reached{};       // GB/s, or microseconds
  std::array<double, 2> level = {1, 1};  // that round's healthy rate over the established one

  // A slow round must not clear an end, and a fast one must not accuse a path.
  double strict(int way) const { return share[way] * std::min(1.0, level[way]); }
  double lenient(int way) const { return share[way] * std::max(1.0, level[way]); }
  double worst() const { return std::min(lenient(kOut), lenient(kIn)); }
  void turn_round() {
    for (std::array<double, 2>* both : {&share, &reached, &level})
      std::swap((*both)[kOut], (*both)[kIn]);
  }
};
using Sights = std::vector<Sight>;

struct Standing {
  Sights sights;                  // oldest first
  std::array<bool, 2> suspect{};  // out and in
  // For a suspect, the readings that count against it are those from this round on.
  std::array<int, 2> since{};
  bool suspected() const { return suspect[kOut] || suspect[kIn]; }
};

// Every reading of one pair of unsuspected ends, seen from pair.a.
struct PathCase {
  Pair pair;
  Sights sights;
  Sights bad;  // those since the last fine one
};

struct Casebook {
  const Ledger& ledger;
  const Policy& policy;
  Thresholds thresholds;
  int extra_confirmations = 0;       // where dips are common, it takes more to rule out chance
  std::vector<Standing>& standings;  // by end
  std::vector<int> members;
  Explanation& explanation;

  std::vector<int> trusted;  // members that have readings and are not suspected
  std::vector<PathCase> paths;
  // While a boundary stands: its groups, largest first, and each member's place among them.
  std::vector<std::vector<int>> groups;
  std::map<int, int> group_of;

  bool hard() const { return is_hard(policy.symptom); }
  int pool() const { return ledger.ends()[members.front()].pool; }
  // A few of `ends` for `end` to meet, starting at a place that moves with each round.
  std::vector<int> candidates(int end, std::span<const int> ends, const Sights& avoid) const;
  // Sums up bad readings. Quiet ones decide if there are any, and `confirmations` of them confirm.
  Extent extent_of(const std::array<Sights, 2>& bad, int confirmations) const;
  // The same, for the directions in which the readings are below `limit`.
  Extent extent_below(const Sights& sights, double limit, int confirmations) const;
};

std::vector<int> distinct_peers(const Sights& sights);

// Each step adds to the explanation.
void find_suspects(Casebook& book);
void collect_paths(Casebook& book);
// False while the groups are still being sorted out, since until then nothing can be confirmed.
bool judge_groups(Casebook& book);
void judge_ends(Casebook& book, bool settled);
void judge_paths(Casebook& book, bool settled);
void judge_whole_pool(Casebook& book);

}  // namespace diag::locate
