#pragma once

#include "locate/stages/per_nic.hpp"
#include "locate/stages/stage.hpp"

namespace diag::locate {

// What earlier stages and cycles have shown to be not worth probing.
struct Exclusions {
  std::set<int> ranks;
  std::set<int> nodes;
  std::set<Pair> rank_pairs;
  std::set<Pair> node_pairs;
  std::map<int, std::string> sides;  // by node: equal for those that no boundary parts

  std::string side_of(int node) const;
  void add(const Topology& topology, const Fault& fault);
};

// Link probes between the ranks of each rail.
class RailStage : public Stage {
 public:
  RailStage(Topology& topology, const CyclePlan& plan, const Exclusions& exclusions);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int node) override;
  std::vector<Fault> faults() const override;
  void add_notes(StageNotes& notes) const override;

  // A collective over this node went wrong, so its links are measured again.
  void revisit(int node, bool failed);
  // Adds the links between these two nodes, on every rail, to the survey.
  void survey_between(int first, int second);
  // What a healthy link like this rank's reaches.
  std::optional<double> healthy_busbw(int rank) const;
  const PairResults& pair_results() const { return search_.pair_results(); }
  // The ranks of each pair that dipped or failed in the survey and then was fine, unless load
  // explains it.
  std::vector<Pair> dips() const;

 private:
  // How one class of endpoint does as a whole.
  struct ClassRate {
    double busbw = 0;
    std::optional<double> expected_busbw;
  };

  std::vector<Endpoint> make_endpoints(const Exclusions& exclusions);
  SearchSettings make_settings(const Exclusions& exclusions) const;
  Policy latency_policy() const;
  std::map<int, ClassRate> class_rates() const;
  bool falls_short(const ClassRate& class_rate, double busbw) const;
  void ask_for_pins();
  bool is_like_its_other_rails(const Fault& fault) const;
  std::vector<Fault> endpoint_faults(FaultMode mode) const;
  void note_class_rates(StageNotes& notes) const;
  void note_links_without_peers(StageNotes& notes) const;
  void note_noise(StageNotes& notes) const;
  std::string rail_name(int pairing_group) const;
  Suspect suspect(int endpoint) const { return topology_.suspect(ranks_[endpoint]); }

  Topology& topology_;
  CyclePlan plan_;
  std::vector<int> ranks_;      // by endpoint
  std::vector<int> endpoints_;  // by rank
  PairSearch search_;
  PerNicTest per_nic_;
  std::optional<PairRound> pair_round_;  // empty while a round of pinned probes is out
  bool finished_ = false;
};

}  // namespace diag::locate
