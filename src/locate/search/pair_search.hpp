#pragma once

#include <map>
#include <set>

#include "locate/evidence/diagnosis.hpp"
#include "locate/search/round_builder.hpp"

// Surveys a set of endpoints in pairs, then follows up until each fault mode has one diagnosis.
namespace diag::locate {

struct SearchSettings {
  int survey_rounds = 3;
  bool all_pairs = false;  // instead of `survey_rounds`
  unsigned seed = 0;
  double band = 0.85;            // see PairResults
  std::vector<Policy> policies;  // in the order of their fault modes
  std::set<Pair> avoided;        // known to be bad, and not worth another timeout
  double least_noise = 0;        // as other probes on the same parts have shown
  bool congested = false;        // likewise

  bool proves_fit() const { return std::ranges::any_of(policies, &Policy::proves_fit); }
};

struct PairRound {
  Load load = Load::kSurvey;
  std::vector<Pair> pairs;
  size_t reference_pairs = 0;  // how many of them, listed last
  bool replay = false;         // an earlier round again, to see whether its load is what slowed it
  bool longer = false;         // since a longer reading evens out more of what disturbs it
};

// Pairs that were slow in the survey, are fine alone, and were slow again under the same load.
struct Congestion {
  int pairs = 0;
  int of_pairs = 0;
  double ratio = 0;
};

class PairSearch {
 public:
  // Endpoints that are close to each other in the fabric should be close in `endpoints`.
  PairSearch(std::vector<Endpoint> endpoints, SearchSettings settings);

  std::optional<PairRound> next();
  // One for each pair, and empty where it was not tested.
  void record(const PairRound& pair_round, const std::vector<std::optional<PairResult>>& readings);

  // From the next round on. Does nothing if its fault mode is not judged.
  void replace_policy(const Policy& policy);
  void drop(int endpoint);
  void set_ports(int endpoint, std::vector<int> ports) {
    pair_results_.endpoint(endpoint).ports = std::move(ports);
  }
  // Measures these endpoints again, because a collective over them went wrong.
  void revisit(const std::vector<int>& endpoints, bool failed);
  // Adds the pair to the survey, because a collective that crossed it was slow.
  void survey_pair(Pair pair);
  // Has the next rounds read a healthy pair of this class in isolation, until there are two
  // readings.
  void check_in_isolation(int hardware_class) { checked_classes_.insert(hardware_class); }
  std::vector<double> isolated_rates(int hardware_class) const;

  const PairResults& pair_results() const;
  const Diagnosis& diagnosis(FaultMode mode) const;
  const std::optional<Congestion>& congestion() const { return congestion_; }
  bool surveyed() const { return survey_round_ >= survey_rounds_ && deferred_.empty(); }

 private:
  std::vector<bool> unusable() const;
  std::optional<PairRound> chase_failures();
  std::optional<PairRound> survey();
  std::optional<PairRound> fill_gaps();
  std::optional<PairRound> retest_fast_pair();
  bool needs_more_readings() const;
  void watch_for_congestion();
  std::optional<PairRound> follow_up();
  std::optional<PairRound> replay();
  std::vector<RetestRequest> soft_requests() const;
  void add_reference_pairs(RoundBuilder& builder, size_t count,
                           std::optional<int> hardware_class) const;
  void judge_replay(const std::vector<std::optional<PairResult>>& readings);
  size_t isolated_pairs(int pairing_group) const;

  mutable PairResults pair_results_;
  SearchSettings settings_;
  mutable std::map<FaultMode, Diagnosis> diagnoses_;  // of the rounds so far
  std::map<int, std::vector<int>> pairing_groups_;
  int survey_rounds_ = 0;
  int survey_round_ = 0;
  std::vector<Pair> deferred_;
  std::vector<int> wanted_since_;  // by endpoint: the round from which it needs a reading
  std::vector<int> fill_attempts_;
  std::set<int> checked_classes_;
  // Rounds spent, each against its budget.
  int failure_rounds_ = 0;
  int follow_up_rounds_ = 0;
  int fresh_path_rounds_ = 0;
  int join_rounds_ = 0;
  int watch_rounds_ = 0;
  int isolation_checks_ = 0;
  int fast_pair_rounds_ = 0;
  int added_survey_rounds_ = 0;
  int isolated_divisor_ = 16;
  bool replayed_ = false;
  std::set<Pair> replay_dips_;
  std::optional<Congestion> congestion_;
};

}  // namespace diag::locate
