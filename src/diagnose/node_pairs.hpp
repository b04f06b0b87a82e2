#pragma once

#include "diagnose/rails.hpp"

namespace diag::locate {

// An alltoall over all the ranks of two nodes. It crosses rails, so it sees faults that no link
// probe does. Whatever it finds is first handed to the rails, which can name a smaller culprit.
class NodePairStage : public Stage {
 public:
  NodePairStage(const Roster& roster, const PassPlan& plan, const Exclusions& exclusions,
                RailStage& rails);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int machine) override;
  std::vector<Fault> faults() const override;
  void remark(Remarks& remarks) const override;

 private:
  Suspect suspect(int machine) const { return {roster_.machines()[machine].name}; }

  const Roster& roster_;
  Level level_;
  RailStage& rails_;
  Inquiry inquiry_;  // its ends are the machines
  Batch batch_;
  std::set<std::pair<int, bool>> revisited_;
  bool finished_ = false;
};

}  // namespace diag::locate
