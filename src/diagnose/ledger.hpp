#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

// The readings taken between pairs of ends, and the healthy rate that they establish. An end is a
// rank or a whole node, depending on the probe.
namespace diag::locate {

struct End {
  int pool = 0;  // only ends of one pool are paired: a rail, or the GPUs of one node
  int kind = 0;  // only ends of one kind should be equally fast
  bool active = true;
  std::vector<int> ports;  // two ends that share one cannot be timed in the same round
  // A collective over this end and others failed, and its own links have not explained it yet.
  bool implicated = false;
};

struct Pair {
  int a = 0;
  int b = 0;
  Pair sorted() const { return a < b ? *this : Pair{b, a}; }
  auto operator<=>(const Pair&) const = default;  // NOLINT(modernize-use-nullptr): a misfire
};

struct Reading {
  Pair pair;
  bool failed = false;
  bool corrupt = false;
  std::optional<std::array<double, 2>> busbw;  // from a to b, then back
  std::optional<double> latency_us;
  // Taken only to see whether the round as a whole was disturbed. It judges neither end.
  bool control = false;
  int round = 0;  // set by the ledger
};

enum class Load {
  kSurvey,  // every end at once, as planned before anything was known
  kBusy,    // a follow-up that may congest shared links
  kQuiet,   // a follow-up so small that it should not
};

struct Baseline {
  double busbw = 0;
  double latency_us = 0;
};

// The two directions are timed one after the other, so each has its own.
struct Reference {
  std::array<double, 2> busbw{};
  double latency_us = 0;
};

// The upper one of two middle values, which errs towards health. Needs at least one value.
double upper_median(std::vector<double> values);

// The median of the values within `band` of the best tenth. Neither the best, since a healthy
// fabric has tiers, nor the median of all, since behind a boundary most readings are faulty.
double healthy_rate(std::vector<double> values, double band);

class Ledger {
 public:
  // Readings below `band` times the best ones have no say in the healthy rate.
  Ledger(std::vector<End> ends, double band);

  void add_round(Load load, std::vector<Reading> readings);
  // Brings everything below `established` up to date. It is separate because it reads the whole
  // ledger, and a long survey has no use for it between rounds.
  void grade();

  End& end(int index) { return ends_[index]; }
  const std::vector<End>& ends() const { return ends_; }
  const std::vector<Reading>& readings() const { return readings_; }
  // Positions in readings(), oldest first, without the controls.
  const std::vector<int>& readings_of(int end) const { return by_end_[end]; }
  int rounds() const { return static_cast<int>(rounds_.size()); }
  Load load(int round) const { return rounds_[round].load; }
  bool timed(const Reading& reading) const;
  bool met(int a, int b) const;

  // What a healthy pair of this end's kind reaches, by the survey.
  std::optional<Baseline> established(int end) const;
  // What a healthy pair would have reached in this reading's round.
  Reference reference(const Reading& reading) const;
  // A timed reading's slower direction, over its reference.
  double share(const Reading& reading) const;
  // False also for a quiet round whose controls dipped.
  bool quiet(int round) const;
  // A reading's standard deviation, as a share of it, where it can be told apart from faults.
  double noise() const { return noise_; }

 private:
  struct RoundRecord {
    Load load = Load::kSurvey;
    size_t first = 0;
    size_t last = 0;
    // Its healthy rate over the established one: by kind and direction, or else by its controls.
    std::map<Pair, double> level;
    std::array<double, 2> control_level = {1, 1};
    double latency_level = 1;
    bool disturbed = false;
  };

  int kind_of(const Reading& reading) const { return ends_[reading.pair.a].kind; }
  void establish();
  void level_by_peers(RoundRecord& round);
  double usual_rate(const Reading& control) const;
  void level_by_controls(RoundRecord& round);
  void estimate_noise();

  std::vector<End> ends_;
  double band_;
  std::vector<Reading> readings_;
  std::vector<std::vector<int>> by_end_;
  std::vector<RoundRecord> rounds_;
  size_t graded_rounds_ = 0;
  std::map<int, Baseline> by_kind_;
  std::map<Pair, double> pool_factor_;  // by pool and kind
  double noise_ = 0;
};

}  // namespace diag::locate
