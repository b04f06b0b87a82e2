#include "diagnose/node_pairs.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace diag::locate {
namespace {

Inquiry alltoall_inquiry(const Roster& roster, const PassPlan& plan, const Exclusions& exclusions) {
  Numbering<std::pair<std::string, std::string>> pool;
  Numbering<std::tuple<std::string, size_t, std::multiset<long>, bool>> kind;
  std::vector<End> ends;
  int active = 0;
  for (int index = 0; index < static_cast<int>(roster.machines().size()); ++index) {
    const Machine& machine = roster.machines()[index];
    std::multiset<long> link_rates;
    for (const int rank : machine.ranks)
      link_rates.insert(std::lround(roster.expected_link(rank).value_or(0)));
    // Inside an NVLink domain the traffic does not use the NICs at all.
    ends.push_back({.pool = pool({machine.clique, exclusions.side_of(index)}),
                    .kind = kind({roster.members()[machine.ranks.front()].model,
                                  machine.ranks.size(), link_rates, machine.clique.empty()}),
                    .active = !machine.dropped && !exclusions.machines.contains(index)});
    active += ends.back().active ? 1 : 0;
  }
  const bool tcp = roster.over_tcp();
  InquirySettings settings{.survey_rounds = active > 2 ? 2 : 1,
                           .all_pairs = plan.options.level == Level::kFull,
                           .seed = plan.number,
                           .band = tcp ? 0.7 : 0.8,
                           .policies = hard_policies(),
                           .avoided = exclusions.machine_pairs};
  settings.policies.push_back(
      {Symptom::kSlow, tcp ? kTcpAllToAllThresholds : kRdmaAllToAllThresholds});
  return {std::move(ends), std::move(settings)};
}

bool rode_nvlink(const ProbeResult& result) {
  return std::any_of(result.paths.begin(), result.paths.end(), [](const TrafficPath& path) {
    return std::any_of(path.transports.begin(), path.transports.end(),
                       [](const std::string& transport) { return contains(transport, "MNNVL"); });
  });
}

}  // namespace

NodePairStage::NodePairStage(const Roster& roster, const PassPlan& plan,
                             const Exclusions& exclusions, RailStage& rails)
    : roster_(roster),
      level_(plan.options.level),
      rails_(rails),
      inquiry_(alltoall_inquiry(roster, plan, exclusions)) {}

std::optional<Round> NodePairStage::next() {
  if (finished_) return std::nullopt;
  std::optional<Batch> batch = inquiry_.next();
  finished_ = !batch;
  if (!batch) return std::nullopt;
  batch_ = std::move(*batch);
  Round round{.step = batch_.load == Load::kSurvey ? "pair" : "follow_up",
              .transfer_s = transfer_time_s(level_, Load::kSurvey)};
  for (const auto& [a, b] : batch_.pairs) {
    const std::vector<int>& first = roster_.machines()[a].ranks;
    const std::vector<int>& second = roster_.machines()[b].ranks;
    // Unequal nodes can hang NCCL, so only the rails that both have take part.
    Probe probe{.kind = ProbeKind::kAllToAll};
    for (const auto& [own, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
      for (const int rank : *own) {
        const int rail = roster_.members()[rank].rail;
        if (std::any_of(other->begin(), other->end(),
                        [&](int twin) { return roster_.members()[twin].rail == rail; })) {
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
  const auto hand_to_rails = [&](int machine, bool failed) {
    if (revisited_.emplace(machine, failed).second) rails_.revisit(machine, failed);
  };
  std::vector<std::optional<Reading>> readings = readings_of(batch_, results);
  for (size_t i = 0; i < readings.size(); ++i) {
    if (!readings[i]) continue;
    Reading& reading = *readings[i];
    // An NVLink domain that no fact or label told of would look like a boundary.
    if (roster_.machines()[reading.pair.a].clique.empty() && rode_nvlink(results[i]))
      reading.busbw.reset();
    if (!reading.failed && !reading.corrupt) continue;
    for (const int machine : {reading.pair.a, reading.pair.b})
      hand_to_rails(machine, reading.failed);
  }
  inquiry_.record(batch_, readings);
  if (!inquiry_.surveyed()) return;
  for (const EndFault& fault : inquiry_.explanation(Symptom::kSlow).ends) {
    if (fault.extent.confirmed) hand_to_rails(fault.end, false);
  }
}

void NodePairStage::drop(int machine) { inquiry_.drop(machine); }

std::vector<Fault> NodePairStage::faults() const {
  std::vector<Fault> faults;
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow}) {
    const Explanation& explanation = inquiry_.explanation(symptom);
    for (const EndFault& end : explanation.ends) {
      if (!end.extent.confirmed) continue;
      Fault fault{.symptom = symptom,
                  .scope = Scope::kNode,
                  .severity = severity_of(end.extent, explanation.thresholds),
                  .probe = "alltoall",
                  .extent = end.extent,
                  .suspects = {suspect(end.end)},
                  .note = "Each of its links is fine alone."};
      for (const int partner : end.partners)
        fault.evidence["partners"].push_back(suspect(partner).node);
      faults.push_back(std::move(fault));
    }
    for (Fault& fault : fabric_faults(
             explanation, symptom, "alltoall", [&](int end) { return suspect(end); }, nullptr, 1)) {
      faults.push_back(std::move(fault));
    }
  }
  return faults;
}

void NodePairStage::remark(Remarks& remarks) const {
  remark_on(
      inquiry_, "alltoall", [&](int end) { return suspect(end); }, finished_, remarks);
  std::vector<std::string> missed;
  std::set<std::string> cliques;
  for (int machine = 0; machine < static_cast<int>(roster_.machines().size()); ++machine) {
    cliques.insert(roster_.machines()[machine].clique);
    if (inquiry_.ledger().readings_of(machine).empty()) missed.push_back(suspect(machine).node);
  }
  if (finished_ && !missed.empty() && roster_.machines().size() > 1) {
    remarks.gaps.push_back({"alltoall with " + join_some(missed),
                            "each was at fault or lost, or had no sound partner"});
  }
  if (cliques.size() > 1) {
    remarks.gaps.push_back(
        {"alltoall between NVLink domains", "nodes are paired inside their domain"});
  }
}

}  // namespace diag::locate
