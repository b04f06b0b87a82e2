#include "locate/stages/node_pairs.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "locate/faults/corruption.hpp"
#include "locate/stages/designs.hpp"

namespace diag::locate {
namespace {

PairSearch node_pair_search(const Topology& topology, const CyclePlan& plan,
                            const Exclusions& exclusions, ProbeKind kind,
                            const PairResults& rails) {
  const std::vector<int> classes = link_classes(topology);
  Numbering<std::pair<std::string, std::string>> pairing_group;
  Numbering<std::tuple<std::string, size_t, std::multiset<int>, bool>> hardware_class;
  std::vector<Endpoint> endpoints;
  int active = 0;
  for (int index = 0; index < static_cast<int>(topology.nodes().size()); ++index) {
    const NodeInfo& node = topology.nodes()[index];
    std::multiset<int> links;
    for (const int rank : node.ranks) links.insert(classes[rank]);
    // Inside an NVLink domain the traffic does not use the NICs at all.
    endpoints.push_back(
        {.pairing_group = pairing_group({node.nvlink_domain, exclusions.side_of(index)}),
         .hardware_class = hardware_class({topology.ranks()[node.ranks.front()].model,
                                           node.ranks.size(), links, node.nvlink_domain.empty()}),
         .active = !node.dropped && !exclusions.nodes.contains(index)});
    active += endpoints.back().active ? 1 : 0;
  }
  const bool tcp = topology.over_tcp();
  const bool alltoall = kind == ProbeKind::kAllToAll;
  SearchSettings settings{.survey_rounds = alltoall && active > 2 ? 2 : 1,
                          .all_pairs = alltoall && plan.options.level == Level::kFull,
                          .seed = plan.number,
                          .band = tcp ? 0.7 : 0.8,
                          .policies = hard_policies(),
                          .avoided = exclusions.node_pairs,
                          .least_noise = rails.noise(),
                          .congested = rails.needs_solitude()};
  if (plan.judge_speed) {
    settings.policies.push_back(
        {FaultMode::kSlow, tcp ? kTcpAllToAllThresholds : kRdmaAllToAllThresholds});
  }
  return {std::move(endpoints), std::move(settings)};
}

bool rode_nvlink(const ProbeResult& result) {
  return std::any_of(result.paths.begin(), result.paths.end(), [](const TrafficPath& path) {
    return std::any_of(path.transports.begin(), path.transports.end(),
                       [](const std::string& transport) { return contains(transport, "MNNVL"); });
  });
}

}  // namespace

NodePairStage::NodePairStage(const Topology& topology, const CyclePlan& plan,
                             const Exclusions& exclusions, RailStage& rails, ProbeKind kind)
    : topology_(topology),
      plan_(plan),
      kind_(kind),
      rails_(rails),
      search_(node_pair_search(topology, plan, exclusions, kind, rails.pair_results())) {}

std::optional<Round> NodePairStage::next() {
  if (finished_) return std::nullopt;
  std::optional<PairRound> pair_round = search_.next();
  finished_ = !pair_round;
  if (!pair_round) return std::nullopt;
  pair_round_ = std::move(*pair_round);
  Round round{.step = pair_round_.load == Load::kSurvey && kind_ == ProbeKind::kAllToAll
                          ? Step::kPair
                          : Step::kFollowUp,
              .transfer_s = transfer_time_s(plan_.options.level, Load::kSurvey)};
  for (const auto& [a, b] : pair_round_.pairs) {
    const std::vector<int>& first = topology_.nodes()[a].ranks;
    const std::vector<int>& second = topology_.nodes()[b].ranks;
    // Unequal nodes can hang NCCL, so only the rails that both have take part.
    Probe probe{.kind = kind_};
    for (const auto& [own, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
      for (const int rank : *own) {
        const int rail = topology_.rail_of(rank);
        if (std::any_of(other->begin(), other->end(),
                        [&](int twin) { return topology_.rail_of(twin) == rail; })) {
          probe.ranks.push_back(rank);
        }
      }
    }
    if (probe.ranks.empty()) probe.ranks = {first.front(), second.front()};
    round.probes.push_back(std::move(probe));
  }
  return round;
}

void NodePairStage::record(const Round&, const std::vector<ProbeResult>& results) {
  const auto hand_to_rails = [&](int node, bool failed) {
    if (revisited_.emplace(node, failed).second) rails_.revisit(node, failed);
  };
  std::vector<std::optional<PairResult>> readings = readings_of(pair_round_, results);
  for (size_t i = 0; i < readings.size(); ++i) {
    if (!readings[i]) continue;
    PairResult& reading = *readings[i];
    // An NVLink domain that no fact or label told of would look like a boundary.
    if (topology_.nodes()[reading.pair.a].nvlink_domain.empty() && rode_nvlink(results[i]))
      reading.busbw.reset();
    if (!reading.failed && !reading.corrupt) continue;
    for (const int node : {reading.pair.a, reading.pair.b}) hand_to_rails(node, reading.failed);
  }
  search_.record(pair_round_, readings);
  if (!search_.surveyed()) return;
  for (const EndpointFault& fault : search_.diagnosis(FaultMode::kSlow).endpoints) {
    if (fault.metrics.confirmed) hand_to_rails(fault.endpoint, false);
  }
}

void NodePairStage::survey_between(int first, int second) {
  search_.survey_pair({first, second});
  finished_ = false;
}

std::optional<double> NodePairStage::healthy_busbw(int node) const {
  const auto healthy = search_.pair_results().established(node);
  return healthy ? std::optional(healthy->busbw) : std::nullopt;
}

void NodePairStage::drop(int node) { search_.drop(node); }

std::vector<Fault> NodePairStage::faults() const {
  std::vector<Fault> faults;
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    const Diagnosis& diagnosis = search_.diagnosis(mode);
    const auto name = [&](int endpoint) { return suspect(endpoint); };
    for (Fault& fault :
         confirmed_endpoints(diagnosis, mode, Scope::kNode, probe_name(kind_), name)) {
      fault.note = "Each of its links is fine alone.";
      faults.push_back(std::move(fault));
    }
    std::ranges::move(fabric_faults(diagnosis, mode, probe_name(kind_), name, nullptr, 1),
                      std::back_inserter(faults));
  }
  return faults;
}

void NodePairStage::add_notes(StageNotes& notes) const {
  note_search(
      search_, topology_, probe_name(kind_), [&](int endpoint) { return suspect(endpoint); },
      finished_, notes);
  if (kind_ != ProbeKind::kAllToAll) return;
  std::vector<std::string> missed;
  std::set<std::string> nvlink_domains;
  for (int node = 0; node < static_cast<int>(topology_.nodes().size()); ++node) {
    nvlink_domains.insert(topology_.nodes()[node].nvlink_domain);
    if (search_.pair_results().readings_of(node).empty()) missed.push_back(suspect(node).node);
  }
  if (finished_ && !missed.empty() && topology_.nodes().size() > 1) {
    notes.gaps.push_back({"alltoall with " + join_some(missed),
                          "each was at fault or lost, or had no sound partner", missed,
                          Step::kPair});
  }
  if (nvlink_domains.size() > 1) {
    notes.gaps.push_back(
        {"alltoall between NVLink domains", "nodes are paired inside their domain"});
  }
}

}  // namespace diag::locate
