#include "locate/stages/per_nic.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace diag::locate {

void PerNicTest::add(int rank, std::vector<int> partners, double healthy_busbw) {
  const RankInfo& info = topology_.ranks()[rank];
  if (!topology_.traits().on_gpus || info.efa || info.nics.size() < 2) return;
  std::erase_if(partners, [&](int partner) {
    return topology_.ranks()[partner].nics.size() != info.nics.size();
  });
  trials_.try_emplace(rank, Trial{info.nics, std::move(partners), healthy_busbw});
}

std::optional<Round> PerNicTest::next(double transfer_s) {
  Round round{.step = Step::kFollowUp, .transfer_s = transfer_s};
  running_.clear();
  std::set<int> busy;
  const auto is_free = [&](int rank) {
    return !busy.contains(topology_.ranks()[rank].node) && !topology_.node_of(rank).dropped;
  };
  for (const auto& [rank, trial] : trials_) {
    const size_t nic = trial.readings.size();
    if (trial.refused || nic == trial.nics.size() || !is_free(rank)) continue;
    const auto partner = std::find_if(trial.partners.begin(), trial.partners.end(), is_free);
    if (partner == trial.partners.end()) continue;
    // Both endpoints are pinned, since a GPU's NICs may lead to planes that do not meet.
    const std::vector<std::string>& theirs = topology_.ranks()[*partner].nics;
    round.probes.push_back({ProbeKind::kLink,
                            {rank, *partner},
                            {trial.nics[nic], nic < theirs.size() ? theirs[nic] : ""}});
    running_.push_back(rank);
    for (const int endpoint : {rank, *partner}) busy.insert(topology_.ranks()[endpoint].node);
  }
  if (round.probes.empty()) return std::nullopt;
  return round;
}

void PerNicTest::record(const Round& round, const std::vector<ProbeResult>& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    Trial& trial = trials_.at(running_[i]);
    const std::optional<PairResult> reading = reading_of({}, results[i]);
    trial.refused = !reading || left_its_pins(round.probes[i], results[i]) ||
                    (!reading->failed && !reading->busbw);
    if (!trial.refused) trial.readings.push_back(*reading);
  }
}

void PerNicTest::narrow(int rank, Fault& fault) const {
  const auto found = trials_.find(rank);
  if (found == trials_.end() || found->second.readings.size() < found->second.nics.size()) return;
  const Trial& trial = found->second;
  std::vector<double> rates;
  for (const PairResult& reading : trial.readings) {
    const auto [out, in] = reading.busbw.value_or(std::array<double, 2>{});
    const Direction way = fault.metrics.direction;
    rates.push_back(way == Direction::kBoth   ? std::min(out, in)
                    : way == Direction::kSend ? out
                                              : in);
    fault.evidence["pinned_busbw"][trial.nics[rates.size() - 1]] =
        reading.failed ? Json("failed") : Json(rates.back());
  }
  const double due = std::max(*std::max_element(rates.begin(), rates.end()),
                              trial.healthy_busbw / static_cast<double>(rates.size()));
  const double limit = std::max(kLinkThresholds.tier, (1 + fault.metrics.ratio) / 2) * due;
  std::vector<std::string> culprits;
  for (size_t i = 0; i < rates.size(); ++i) {
    const bool bad =
        fault.mode == FaultMode::kUnreachable ? trial.readings[i].failed : rates[i] < limit;
    if (bad) culprits.push_back(trial.nics[i]);
  }
  Suspect& suspect = fault.suspects.front();
  if (culprits.empty() && fault.mode == FaultMode::kSlow) {
    fault.scope = Scope::kGpu;
    suspect.nic.reset();
    fault.note = "Each of its NICs is fine alone, so the limit is on the GPU's side.";
  } else if (!culprits.empty() && culprits.size() < rates.size()) {
    suspect.nic = join(culprits, "+");
    suspect.gpu.reset();
    fault.note = "The same GPU is fine through another of its NICs.";
  }
}

void PerNicTest::add_notes(StageNotes& notes) const {
  for (const auto& [rank, trial] : trials_) {
    if (!trial.refused) continue;
    notes.gaps.push_back({fmt::format("each NIC of rank {} alone", rank),
                          "the network plugin did not keep to a pinned NIC"});
  }
}

}  // namespace diag::locate
