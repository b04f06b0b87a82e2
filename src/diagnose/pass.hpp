#pragma once

#include "diagnose/corruption.hpp"
#include "diagnose/node_pairs.hpp"
#include "diagnose/teams.hpp"

namespace diag::locate {

// One pass over the cluster: nodes, NVLink domains, rails and pairs of nodes. Each stage starts
// when the one before it is done, and leaves out what is by then known to be at fault.
class Pass {
 public:
  Pass(Roster& roster, const CorruptionLog& corruption, const PassPlan& plan,
       std::vector<Fault> earlier_faults);

  std::optional<Round> next();
  void record(const Round& round, const std::vector<ProbeResult>& results);
  void drop(int machine);

  const PassPlan& plan() const { return plan_; }
  std::vector<Fault> faults() const;
  Remarks remarks() const;
  std::vector<Pair> dips() const { return rails_ ? rails_->dips() : std::vector<Pair>(); }

 private:
  std::vector<Stage*> stages() const;
  // What these stages, earlier passes and the corruption log have found.
  Exclusions exclusions(std::initializer_list<const Stage*> stages, bool only_unreachable) const;

  Roster& roster_;
  const CorruptionLog& corruption_;
  PassPlan plan_;
  std::vector<Fault> earlier_faults_;
  std::unique_ptr<TeamStage> nodes_;
  std::unique_ptr<TeamStage> domains_;
  std::unique_ptr<RailStage> rails_;
  std::unique_ptr<NodePairStage> node_pairs_;
  Stage* running_ = nullptr;
  bool rails_measured_ = false;  // since the pairs of nodes were last told what the rails found
};

}  // namespace diag::locate
