#pragma once

#include "locate/stages/node_pairs.hpp"

namespace diag::locate {

// An all_reduce over all nodes crosses paths that no round did. If it falls short of what the pairs
// predict, its nodes are halved until two are left, and those are retested as a path.
class WorldStage : public Stage {
 public:
  // `nvlink_busbw` is that of an all_reduce inside a node, which caps any other.
  WorldStage(const Topology& topology, const CyclePlan& plan, RailStage& rails,
             const WorldReading& world, std::optional<double> nvlink_busbw);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int node) override;
  std::vector<Fault> faults() const override;
  void add_notes(StageNotes& notes) const override;

 private:
  double reference_busbw() const;
  bool falls_short_of(double busbw) const;
  bool is_explained_by_rails() const;
  std::optional<Round> halve();
  std::optional<Round> narrow();

  const Topology& topology_;
  RailStage& rails_;
  double transfer_s_;
  double busbw_;
  double predicted_busbw_;
  std::vector<std::string> settings_;
  std::vector<int> nodes_;  // in the ring's order
  std::vector<int> slow_;   // the fewest of them that were slow together
  std::vector<int> wider_;  // what `slow_` was before its last halving
  int retreats_ = 0;
  size_t split_ = 0;                      // how many ways to halve those have been tried
  std::vector<std::vector<int>> halves_;  // of the round that is out, if it is not one of pairs
  NodePairStage pairs_;
  bool handed_to_rails_ = false;
  bool handed_to_pairs_ = false;
  bool finished_ = false;
};

}  // namespace diag::locate
