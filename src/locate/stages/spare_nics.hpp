#pragma once

#include "locate/stages/stage.hpp"

namespace diag::locate {

// NCCL chooses the NICs of a link probe, and may leave out some that its collectives use. Those
// are pinned, and tested among themselves.
class SpareNicStage : public Stage {
 public:
  SpareNicStage(const Topology& topology, const CyclePlan& plan, const WorldReading& world);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int node) override;
  std::vector<Fault> faults() const override;
  void add_notes(StageNotes& notes) const override;

 private:
  struct SpareNic {
    int rank = 0;  // one that is near it
    std::string name;
  };

  static std::vector<SpareNic> find_spares(const Topology& topology, const WorldReading& world);
  PairSearch make_search(const CyclePlan& plan) const;
  Suspect suspect(int endpoint) const;

  const Topology& topology_;
  Level level_;
  std::vector<SpareNic> spares_;  // by endpoint
  PairSearch search_;
  PairRound pair_round_;
  bool finished_ = false;
};

}  // namespace diag::locate
