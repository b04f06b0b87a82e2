#include <algorithm>

#include "base/text.hpp"
#include "diagnose/teams.hpp"

namespace diag::locate {
namespace {

Finding nvlink_shortfall(const std::vector<std::string>& teams, bool of_nodes, double busbw,
                         double expected) {
  const double share = busbw / expected;
  Finding finding{
      .id = "nvlink_below_expected",
      .severity = share < kExpectedFailShare ? Severity::kFail : Severity::kWarn,
      .summary = fmt::format("all_reduce inside {} reaches {:.3g} GB/s, {:.0f}% of the {:.3g} GB/s "
                             "that the NVLinks should give.",
                             join_some(teams, 4), busbw, 100 * share, expected),
      .evidence = {{"probe", "all_reduce"},
                   {"share", rounded_share(share)},
                   {"busbw", busbw},
                   {"expected_busbw", expected},
                   {of_nodes ? "nodes" : "domains", teams.size()}},
      .action =
          "Check that NCCL uses NVLink: peer access, the fabric manager or IMEX, and settings "
          "such as NCCL_P2P_DISABLE."};
  return finding;
}

}  // namespace

Fault TeamStage::team_fault(const Team& team, Symptom symptom, const Extent& extent) const {
  Fault fault{.symptom = symptom,
              .severity = severity_of(extent, kTeamThresholds),
              .probe = "all_reduce",
              .extent = extent,
              .evidence = {{"team", team.name}}};
  if (of_ == Of::kNodes) {
    fault.scope = Scope::kNode;
    fault.suspects = {{team.name}};
    fault.note = "This is between its own ranks.";
  } else {
    fault.where = "inside NVLink domain " + team.name;
  }
  return fault;
}

std::vector<Fault> TeamStage::pair_faults() const {
  std::vector<Fault> faults;
  if (!pairs_) return faults;
  const std::map<int, Peers> known = peers();
  const auto gpu_of = [&](int end) {
    Suspect suspect = roster_.suspect(pair_ranks_[end]);
    suspect.nic.reset();
    return suspect;
  };
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow}) {
    const Explanation& explanation = pairs_->explanation(symptom);
    std::map<int, std::vector<Fault>> by_machine;
    for (const EndFault& end : explanation.ends) {
      if (!end.extent.confirmed) continue;
      const Team& team = teams_[pair_teams_[end.end]];
      const Member& member = roster_.members()[pair_ranks_[end.end]];
      Fault fault = team_fault(team, symptom, end.extent);
      fault.scope = Scope::kGpu;
      fault.suspects = {gpu_of(end.end)};
      fault.severity = severity_of(end.extent, explanation.thresholds);
      fault.note = fmt::format("It is so with {} other GPUs of its {}.", end.partners.size(),
                               of_ == Of::kNodes ? "node" : "NVLink domain");
      if (symptom == Symptom::kSlow && !member.nvswitch && !shortfall(team, known)) {
        fault.severity = Severity::kWarn;
        fault.note += " With no NVSwitch, that may be how it is wired.";
      }
      by_machine[member.machine].push_back(std::move(fault));
    }
    for (auto& [machine, own] : by_machine) {
      if (own.size() > 1 && own.size() == roster_.machines()[machine].ranks.size()) {
        own.resize(1);
        own.front().scope = Scope::kNode;
        own.front().suspects = {{roster_.machines()[machine].name}};
      }
      faults.insert(faults.end(), own.begin(), own.end());
    }
    for (const PathFault& path : explanation.paths) {
      if (!path.extent.confirmed) continue;
      Fault& fault =
          faults.emplace_back(team_fault(teams_[pair_teams_[path.pair.a]], symptom, path.extent));
      fault.scope = Scope::kPath;
      fault.suspects = {gpu_of(path.pair.a), gpu_of(path.pair.b)};
      fault.note.clear();
    }
    if (symptom != Symptom::kUnreachable) continue;
    const auto blame_team = [&](int end, const Extent& extent) {
      if (extent.confirmed) faults.push_back(team_fault(teams_[pair_teams_[end]], symptom, extent));
    };
    for (const PoolFault& pool : explanation.pools) blame_team(pool.ends.front(), pool.extent);
    for (const Split& split : explanation.splits) blame_team(split.sides[0].front(), split.extent);
  }
  return faults;
}

std::vector<Fault> TeamStage::faults() const {
  std::vector<Fault> faults = pair_faults();
  std::set<std::pair<Symptom, std::string>> explained;
  for (const Fault& fault : faults)
    explained.emplace(fault.symptom, fault.evidence.at("team").get<std::string>());
  const std::map<int, Peers> known = peers();
  for (const Team& team : teams_) {
    if (team.dropped) continue;
    if (team.failures > 1 && !explained.contains({Symptom::kUnreachable, team.name})) {
      faults.push_back(
          team_fault(team, Symptom::kUnreachable, {.confirmed = true, .readings = team.failures}));
    }
    const std::optional<double> share = shortfall(team, known);
    const auto readings = static_cast<int>(team.rates.size());
    if (!share || readings < 2 || explained.contains({Symptom::kSlow, team.name})) continue;
    faults.push_back(team_fault(
        team, Symptom::kSlow,
        {true, Direction::kBoth, *share, *share * known.at(team.kind).busbw, readings, readings}));
  }
  // What fails in every node is the fault of none of them.
  const auto is_whole_node = [](const Fault& fault) {
    return fault.symptom == Symptom::kUnreachable && fault.scope == Scope::kNode;
  };
  std::set<std::string> failing;
  for (const Fault& fault : faults) {
    if (is_whole_node(fault)) failing.insert(fault.suspects.front().node);
  }
  if (of_ == Of::kNodes && failing.size() > 1 && failing.size() == teams_.size()) {
    Fault everywhere = *std::find_if(faults.begin(), faults.end(), is_whole_node);
    std::erase_if(faults, is_whole_node);
    faults.push_back({.symptom = everywhere.symptom,
                      .probe = everywhere.probe,
                      .extent = everywhere.extent,
                      .where = "inside every node"});
  }
  return faults;
}

void TeamStage::remark(Remarks& remarks) const {
  const std::vector<Fault> found = faults();
  std::set<std::string> at_fault;
  for (const Fault& fault : found) at_fault.insert(fault.evidence.value("team", ""));
  std::map<int, std::vector<const Team*>> short_of_expected;
  std::vector<std::string> failed_once;
  for (const Team& team : teams_) {
    if (team.dropped || at_fault.contains(team.name) || at_fault.contains("")) continue;
    if (team.failures > 0) failed_once.push_back(team.name);
    if (below_expected(team)) short_of_expected[team.kind].push_back(&team);
  }
  for (const auto& [kind, teams] : short_of_expected) {
    std::vector<std::string> names;
    std::vector<double> rates;
    std::vector<double> expected;
    for (const Team* team : teams) {
      names.push_back(team->name);
      rates.push_back(*std::max_element(team->rates.begin(), team->rates.end()));
      expected.push_back(*team->expected_busbw);
    }
    Finding finding =
        nvlink_shortfall(names, of_ == Of::kNodes, upper_median(rates), upper_median(expected));
    if (teams.front()->rates.size() < 2) finding.severity = Severity::kWarn;
    remarks.findings.push_back(std::move(finding));
  }
  if (!failed_once.empty()) {
    remarks.findings.push_back(
        {.id = "unreachable_once",
         .kind = Kind::kUnreachable,
         .severity = Severity::kWarn,
         .summary =
             fmt::format("An all_reduce failed inside {}, and the failure was not seen again.",
                         join_some(failed_once, 4)),
         .evidence = {{"probe", "all_reduce"}, {"count", failed_once.size()}},
         .action =
             "Look for Xid and NVLink errors there, and run with --duration to catch it again."});
  }
}

}  // namespace diag::locate
