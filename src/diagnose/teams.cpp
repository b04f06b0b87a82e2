#include "diagnose/teams.hpp"

#include <algorithm>

namespace diag::locate {
namespace {

constexpr int kTeamAttempts = 3;

double best_of(const std::vector<double>& rates) {
  return *std::max_element(rates.begin(), rates.end());
}

}  // namespace

TeamStage::TeamStage(const Roster& roster, const PassPlan& plan, Of of,
                     const std::set<int>& machines_left_out)
    : roster_(roster), plan_(plan), of_(of) {
  // On the cpu backend a node's ranks talk over loopback.
  plan_.judge_speed &= roster.on_gpus();
  Numbering<std::string> team_number;
  for (int index = 0; index < static_cast<int>(roster.machines().size()); ++index) {
    const Machine& machine = roster.machines()[index];
    const std::string& name = of == Of::kNodes ? machine.name : machine.clique;
    if (name.empty() || machine.dropped || machines_left_out.contains(index)) continue;
    const size_t number = team_number(name);
    if (number == teams_.size()) teams_.push_back({.name = name});
    teams_[number].ranks.insert(teams_[number].ranks.end(), machine.ranks.begin(),
                                machine.ranks.end());
  }
  for (Team& team : teams_) {
    // Unequal nodes can hang NCCL, so a domain is tested over its fullest ones.
    size_t fullest = 0;
    for (const int rank : team.ranks)
      fullest = std::max(fullest, roster.machine_of(rank).ranks.size());
    std::erase_if(team.ranks,
                  [&](int rank) { return roster.machine_of(rank).ranks.size() < fullest; });
    if (of == Of::kDomains && team.ranks.size() == fullest) team.ranks.clear();
  }
  std::erase_if(teams_, [](const Team& team) { return team.ranks.size() < 2; });
  Numbering<std::pair<std::string, size_t>> kind;
  for (Team& team : teams_) {
    team.kind = kind({roster.members()[team.ranks.front()].model, team.ranks.size()});
    team.expected_busbw = roster.expected_nvlink(team.ranks);
  }
}

std::map<int, TeamStage::Peers> TeamStage::peers() const {
  std::map<int, std::vector<double>> rates;
  for (const Team& team : teams_) {
    if (!team.rates.empty()) rates[team.kind].push_back(best_of(team.rates));
  }
  std::map<int, Peers> peers;
  for (const auto& [kind, values] : rates)
    peers[kind] = {healthy_rate(values, 0.85), values.size()};
  return peers;
}

std::optional<double> TeamStage::shortfall(const Team& team,
                                           const std::map<int, Peers>& peers) const {
  if (team.rates.empty() || !plan_.judge_speed) return std::nullopt;
  const auto [worst, best] = std::minmax_element(team.rates.begin(), team.rates.end());
  const double share = *best / peers.at(team.kind).busbw;
  const double scatter = 1 - *worst / *best;
  if (share >= kTeamThresholds.end || 1 - share < 1.5 * scatter) return std::nullopt;
  return share;
}

bool TeamStage::below_expected(const Team& team) const {
  return plan_.judge_speed && !team.rates.empty() && team.expected_busbw &&
         best_of(team.rates) < kExpectedWarnShare * *team.expected_busbw;
}

std::optional<Round> TeamStage::run_whole(const std::function<bool(const Team&)>& wanted) {
  Round round{
      .step = of_ == Of::kNodes ? "node" : "domain",
      .transfer_s = roster_.on_gpus() ? transfer_time_s(plan_.options.level, Load::kSurvey) : 0.05};
  for (size_t index = 0; index < teams_.size(); ++index) {
    Team& team = teams_[index];
    if (team.dropped || team.attempts >= kTeamAttempts || !wanted(team)) continue;
    ++team.attempts;
    running_.push_back(index);
    round.probes.push_back({ProbeKind::kAllReduce, team.ranks, {}, team.expected_busbw});
  }
  if (round.probes.empty()) return std::nullopt;
  return round;
}

void TeamStage::start_pairs() {
  const std::map<int, Peers> known = peers();
  std::vector<End> ends;
  Numbering<std::pair<size_t, int>> pool;
  for (size_t index = 0; index < teams_.size(); ++index) {
    const Team& team = teams_[index];
    // With too few peers, a team's own pairs are all that its GPUs can be compared with.
    const bool alone = plan_.judge_speed && plan_.options.level != Level::kQuick &&
                       !team.rates.empty() && known.at(team.kind).teams < 3;
    const bool odd =
        team.last_failed || team.corruptions > 0 || shortfall(team, known) || below_expected(team);
    if (team.dropped || team.ranks.size() < 3 || !(alone || odd)) continue;
    for (const int rank : team.ranks) {
      // A domain's pairs must leave their node.
      const int rail = of_ == Of::kDomains ? roster_.members()[rank].rail : 0;
      ends.push_back({.pool = pool({index, rail}), .kind = static_cast<int>(index)});
      pair_ranks_.push_back(rank);
      pair_teams_.push_back(index);
    }
  }
  InquirySettings settings{.seed = plan_.number, .policies = hard_policies()};
  // Pairs inside a node differ by design, with the PCIe switches and bridges between them.
  if (plan_.judge_speed) settings.policies.push_back({Symptom::kSlow, kTeamThresholds, false});
  pairs_.emplace(std::move(ends), std::move(settings));
}

std::optional<Round> TeamStage::next() {
  if (finished_) return std::nullopt;
  running_.clear();
  if (!pairs_) {
    if (auto round = run_whole([](const Team& team) { return team.attempts == 0; })) return round;
    const std::map<int, Peers> known = peers();
    std::set<int> doubted;
    for (const Team& team : teams_) {
      if (!team.dropped && (shortfall(team, known) || below_expected(team)))
        doubted.insert(team.kind);
    }
    // Its peers run again too, so that each is judged by the best of as many readings.
    if (auto round = run_whole(
            [&](const Team& team) { return doubted.contains(team.kind) && !team.last_failed; })) {
      return round;
    }
    start_pairs();
  }
  if (std::optional<Batch> batch = pairs_->next()) {
    batch_ = std::move(*batch);
    Round round{
        .step = of_ == Of::kNodes ? "node" : "domain",
        .transfer_s = roster_.on_gpus() ? transfer_time_s(plan_.options.level, batch_.load) : 0.05};
    for (const auto& [a, b] : batch_.pairs) {
      round.probes.push_back({ProbeKind::kAllReduce, {pair_ranks_[a], pair_ranks_[b]}});
    }
    return round;
  }
  std::set<std::string> explained;
  for (const Fault& fault : pair_faults()) {
    if (fault.symptom == Symptom::kUnreachable)
      explained.insert(fault.evidence.at("team").get<std::string>());
  }
  auto round = run_whole([&](const Team& team) {
    return (team.last_failed && team.failures == 1 && !explained.contains(team.name)) ||
           (team.corruptions == 1 && !team.last_failed);
  });
  finished_ = !round;
  return round;
}

void TeamStage::record(const Round&, const std::vector<ProbeResult>& results) {
  if (running_.empty()) return pairs_->record(batch_, readings_of(batch_, results));
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<Reading> reading = reading_of({}, results[i]);
    if (!reading) continue;
    Team& team = teams_[running_[i]];
    team.last_failed = reading->failed;
    team.failures += reading->failed ? 1 : 0;
    team.corruptions += reading->corrupt ? 1 : 0;
    if (reading->busbw) team.rates.push_back(reading->busbw->front());
  }
}

void TeamStage::drop(int machine) {
  const auto is_there = [&](int rank) { return roster_.members()[rank].machine == machine; };
  for (Team& team : teams_)
    team.dropped |= std::any_of(team.ranks.begin(), team.ranks.end(), is_there);
  for (size_t end = 0; end < pair_ranks_.size(); ++end) {
    if (is_there(pair_ranks_[end])) pairs_->drop(static_cast<int>(end));
  }
}

}  // namespace diag::locate
