#pragma once

#include "locate/stages/rails.hpp"

namespace diag::locate {

// A collective over all the ranks of two nodes. It crosses rails, so it sees faults that no link
// probe does. Whatever it finds is first handed to the rails, which can name a smaller culprit.
class NodePairStage : public Stage {
 public:
  NodePairStage(const Topology& topology, const CyclePlan& plan, const Exclusions& exclusions,
                RailStage& rails, ProbeKind kind);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int node) override;
  std::vector<Fault> faults() const override;
  void add_notes(StageNotes& notes) const override;

  void survey_between(int first, int second);
  // What a healthy pair of nodes like this one reaches.
  std::optional<double> healthy_busbw(int node) const;

 private:
  Suspect suspect(int node) const { return {topology_.nodes()[node].name}; }

  const Topology& topology_;
  CyclePlan plan_;
  ProbeKind kind_;
  RailStage& rails_;
  PairSearch search_;  // its endpoints are the nodes
  PairRound pair_round_;
  std::set<std::pair<int, bool>> revisited_;
  bool finished_ = false;
};

}  // namespace diag::locate
