#include "locate/stages/spare_nics.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace diag::locate {

SpareNicStage::SpareNicStage(const Topology& topology, const CyclePlan& plan,
                             const WorldReading& world)
    : topology_(topology),
      level_(plan.options.level),
      spares_(find_spares(topology, world)),
      search_(make_search(plan)) {}

std::vector<SpareNicStage::SpareNic> SpareNicStage::find_spares(const Topology& topology,
                                                                const WorldReading& world) {
  std::map<std::pair<int, std::string>, int> users;  // by node and NIC
  for (size_t i = 0; i < world.paths.size(); ++i) {
    const RankInfo& info = topology.ranks()[world.ranks[i]];
    // EFA ignores a pin, and its log names one NIC for a whole group.
    if (info.efa || !topology.traits().on_gpus) continue;
    for (const std::string& nic : world.paths[i].nics)
      users.try_emplace({info.node, nic}, world.ranks[i]);
  }
  std::vector<SpareNic> spares;
  for (const auto& [place, user] : users) {
    const NodeInfo& node = topology.nodes()[place.first];
    const auto rank_with = [&, &nic = place.second](std::vector<std::string> RankInfo::*nics) {
      return std::ranges::find_if(node.ranks, [&](int rank) {
        return std::ranges::count(topology.ranks()[rank].*nics, nic) > 0;
      });
    };
    if (rank_with(&RankInfo::nics) != node.ranks.end()) continue;
    const auto near = rank_with(&RankInfo::nearest_nics);
    spares.push_back({near == node.ranks.end() ? user : *near, place.second});
  }
  return spares;
}

PairSearch SpareNicStage::make_search(const CyclePlan& plan) const {
  // NICs of different names may lead to planes that do not meet.
  Numbering<std::string> plane;
  Numbering<std::pair<std::string, std::string>> hardware_class;
  std::vector<Endpoint> endpoints;
  endpoints.reserve(spares_.size());
  for (const SpareNic& spare : spares_) {
    // A rank can be in only one probe of a round.
    endpoints.push_back(
        {.pairing_group = plane(spare.name),
         .hardware_class = hardware_class({topology_.ranks()[spare.rank].model, spare.name}),
         .ports = {spare.rank}});
  }
  SearchSettings settings{.seed = plan.number, .policies = hard_policies()};
  if (plan.judge_speed) settings.policies.push_back({.mode = FaultMode::kSlow, .proves_fit = true});
  return {std::move(endpoints), std::move(settings)};
}

Suspect SpareNicStage::suspect(int endpoint) const {
  return {.node = topology_.node_of(spares_[endpoint].rank).name, .nic = spares_[endpoint].name};
}

std::optional<Round> SpareNicStage::next() {
  std::optional<PairRound> pair_round = finished_ ? std::nullopt : search_.next();
  finished_ = !pair_round;
  if (!pair_round) return std::nullopt;
  pair_round_ = std::move(*pair_round);
  Round round{.step = Step::kFollowUp, .transfer_s = transfer_time_s(level_, pair_round_.load)};
  for (const auto& [a, b] : pair_round_.pairs) {
    round.probes.push_back(
        {ProbeKind::kLink, {spares_[a].rank, spares_[b].rank}, {spares_[a].name, spares_[b].name}});
  }
  return round;
}

void SpareNicStage::record(const Round& round, const std::vector<ProbeResult>& results) {
  std::vector<std::optional<PairResult>> readings = readings_of(pair_round_, results);
  for (size_t i = 0; i < readings.size(); ++i) {
    if (left_its_pins(round.probes[i], results[i])) readings[i].reset();
  }
  search_.record(pair_round_, readings);
}

void SpareNicStage::drop(int node) {
  for (int endpoint = 0; endpoint < static_cast<int>(spares_.size()); ++endpoint) {
    if (topology_.ranks()[spares_[endpoint].rank].node == node) search_.drop(endpoint);
  }
}

std::vector<Fault> SpareNicStage::faults() const {
  const auto name = [&](int endpoint) { return suspect(endpoint); };
  std::vector<Fault> faults;
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    const Diagnosis& diagnosis = search_.diagnosis(mode);
    std::ranges::move(confirmed_endpoints(diagnosis, mode, Scope::kNic, "link", name),
                      std::back_inserter(faults));
    std::ranges::move(fabric_faults(diagnosis, mode, "link", name, nullptr, 1),
                      std::back_inserter(faults));
  }
  return faults;
}

void SpareNicStage::add_notes(StageNotes& notes) const {
  note_search(
      search_, topology_, "link", [&](int endpoint) { return suspect(endpoint); }, finished_,
      notes);
  const std::vector<int>& unproven = search_.diagnosis(FaultMode::kSlow).unproven;
  std::vector<std::string> missed;
  std::set<std::string> nodes;
  for (int endpoint = 0; endpoint < static_cast<int>(spares_.size()); ++endpoint) {
    if (!search_.pair_results().readings_of(endpoint).empty() &&
        std::ranges::count(unproven, endpoint) == 0) {
      continue;
    }
    missed.push_back(label_of(suspect(endpoint)));
    nodes.insert(suspect(endpoint).node);
  }
  if (!finished_ || missed.empty()) return;
  notes.gaps.push_back({"the speed of " + join_some(missed),
                        "collectives use them, and no pinned probe gave a clear reading",
                        std::vector(nodes.begin(), nodes.end()), Step::kFollowUp, Verdict::kWarn});
}

}  // namespace diag::locate
