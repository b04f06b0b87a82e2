#pragma once

#include <map>
#include <set>

#include "diagnose/explanation.hpp"
#include "diagnose/seating.hpp"

// Surveys a set of ends in pairs, then follows up until each symptom has one explanation.
namespace diag::locate {

struct InquirySettings {
  int survey_rounds = 3;
  bool all_pairs = false;  // instead of `survey_rounds`
  unsigned seed = 0;
  double band = 0.85;            // see Ledger
  std::vector<Policy> policies;  // in the order of their symptoms
  std::set<Pair> avoided;        // known to be bad, and not worth another timeout
};

struct Batch {
  Load load = Load::kSurvey;
  std::vector<Pair> pairs;
  size_t controls = 0;  // how many of them, at the end
  bool replay = false;  // an earlier round again, to see whether its load is what slowed it
};

// Pairs that were slow in the survey, are fine alone, and were slow again under the same load.
struct Congestion {
  int pairs = 0;
  int of_pairs = 0;
  double share = 0;
};

class Inquiry {
 public:
  // Ends that are close to each other in the fabric should be close in `ends`.
  Inquiry(std::vector<End> ends, InquirySettings settings);

  std::optional<Batch> next();
  // One for each pair, and empty where it was not tested.
  void record(const Batch& batch, const std::vector<std::optional<Reading>>& readings);

  // From the next round on. Does nothing if its symptom is not judged.
  void replace_policy(const Policy& policy);
  void drop(int end);
  void set_ports(int end, std::vector<int> ports) { ledger_.end(end).ports = std::move(ports); }
  // Measures these ends again, because a collective over them went wrong.
  void revisit(const std::vector<int>& ends, bool failed);
  // Has the next rounds read a healthy pair of this kind in quiet, until there are two readings.
  void check_in_quiet(int kind) { checked_kinds_.insert(kind); }
  std::vector<double> quiet_rates(int kind) const;

  const Ledger& ledger() const;
  const Explanation& explanation(Symptom symptom) const;
  const std::optional<Congestion>& congestion() const { return congestion_; }
  bool surveyed() const { return survey_round_ >= survey_rounds_ && deferred_.empty(); }

 private:
  std::vector<bool> unusable() const;
  std::optional<Batch> chase_failures();
  std::optional<Batch> survey();
  std::optional<Batch> fill_gaps();
  std::optional<Batch> follow_up();
  std::optional<Batch> replay();
  std::vector<Wish> soft_wishes() const;
  void seat_controls(Seating& seating, size_t count, std::optional<int> kind) const;
  void judge_replay(const std::vector<std::optional<Reading>>& readings);
  size_t quiet_pairs(int pool) const;

  mutable Ledger ledger_;
  InquirySettings settings_;
  mutable std::map<Symptom, Explanation> explanations_;  // of the rounds so far
  std::map<int, std::vector<int>> pools_;
  int survey_rounds_ = 0;
  int survey_round_ = 0;
  std::vector<Pair> deferred_;
  std::vector<int> wanted_since_;  // by end: the round from which it needs a reading
  std::vector<int> fill_attempts_;
  std::set<int> checked_kinds_;
  // Rounds spent, each against its budget.
  int failure_rounds_ = 0;
  int follow_up_rounds_ = 0;
  int fresh_path_rounds_ = 0;
  int join_rounds_ = 0;
  int quiet_divisor_ = 16;
  bool replayed_ = false;
  std::set<Pair> replay_dips_;
  std::optional<Congestion> congestion_;
};

}  // namespace diag::locate
