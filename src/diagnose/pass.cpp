#include "diagnose/pass.hpp"

namespace diag::locate {

Pass::Pass(Roster& roster, const CorruptionLog& corruption, const PassPlan& plan,
           std::vector<Fault> earlier_faults)
    : roster_(roster),
      corruption_(corruption),
      plan_(plan),
      earlier_faults_(std::move(earlier_faults)) {
  std::set<int> failed_inside;
  for (const Fault& fault : earlier_faults_) {
    if (fault.symptom != Symptom::kUnreachable || fault.probe != "all_reduce") continue;
    for (const Suspect& suspect : fault.suspects)
      failed_inside.insert(*roster.find_machine(suspect.node));
  }
  nodes_ = std::make_unique<TeamStage>(roster, plan, TeamStage::Of::kNodes, failed_inside);
}

Exclusions Pass::exclusions(std::initializer_list<const Stage*> stages,
                            bool only_unreachable) const {
  std::vector<Fault> known = corruption_.faults(roster_);
  known.insert(known.end(), earlier_faults_.begin(), earlier_faults_.end());
  for (const Stage* stage : stages) {
    for (Fault& fault : stage->faults()) known.push_back(std::move(fault));
  }
  Exclusions exclusions;
  for (const Fault& fault : fold(std::move(known))) {
    const bool unreachable = fault.symptom == Symptom::kUnreachable;
    // A node that fails as a whole may still have sound links, which would say where the fault is.
    if (only_unreachable &&
        (!unreachable || (fault.scope == Scope::kNode && fault.probe != "link")))
      continue;
    exclusions.add(roster_, fault);
  }
  return exclusions;
}

std::optional<Round> Pass::next() {
  const auto ask = [&](Stage& stage) {
    running_ = &stage;
    return stage.next();
  };
  if (auto round = ask(*nodes_)) return round;
  if (!domains_) {
    domains_ = std::make_unique<TeamStage>(roster_, plan_, TeamStage::Of::kDomains,
                                           exclusions({nodes_.get()}, false).machines);
  }
  if (auto round = ask(*domains_)) return round;
  if (!rails_)
    rails_ = std::make_unique<RailStage>(roster_, plan_, exclusions({nodes_.get()}, true));
  if (auto round = ask(*rails_)) {
    rails_measured_ = true;
    return round;
  }
  if (plan_.options.level == Level::kQuick) return std::nullopt;
  if (!node_pairs_ || rails_measured_) {
    rails_measured_ = false;
    const Exclusions known = exclusions({nodes_.get(), domains_.get(), rails_.get()}, false);
    if (!node_pairs_) node_pairs_ = std::make_unique<NodePairStage>(roster_, plan_, known, *rails_);
    for (const int machine : known.machines) node_pairs_->drop(machine);
  }
  return ask(*node_pairs_);
}

void Pass::record(const Round& round, const std::vector<ProbeResult>& results) {
  running_->record(round, results);
}

void Pass::drop(int machine) {
  for (Stage* stage : stages()) stage->drop(machine);
}

std::vector<Stage*> Pass::stages() const {
  std::vector<Stage*> stages = {nodes_.get(), domains_.get(), rails_.get(), node_pairs_.get()};
  std::erase(stages, nullptr);
  return stages;
}

std::vector<Fault> Pass::faults() const {
  std::vector<Fault> faults;
  for (const Stage* stage : stages()) {
    for (Fault& fault : stage->faults()) faults.push_back(std::move(fault));
  }
  return faults;
}

Remarks Pass::remarks() const {
  Remarks remarks;
  for (const Stage* stage : stages()) stage->remark(remarks);
  return remarks;
}

}  // namespace diag::locate
