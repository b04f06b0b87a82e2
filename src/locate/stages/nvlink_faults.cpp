#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "locate/stages/nvlink.hpp"

namespace diag::locate {
namespace {

Finding nvlink_shortfall(const std::vector<std::string>& domains, bool of_nodes, double busbw,
                         double expected) {
  const double ratio = busbw / expected;
  return make_finding("nvlink_below_expected",
                      {.severity = ratio < kExpectedFailRatio ? Severity::kFail : Severity::kWarn,
                       .summary = fmt::format(
                           "all_reduce inside {} reaches {:.3g} GB/s, {:.0f}% of the {:.3g} GB/s "
                           "that the NVLinks should give.",
                           join_some(domains, 4), busbw, 100 * ratio, expected),
                       .evidence = {{"probe", "all_reduce"},
                                    {"share", rounded_ratio(ratio)},
                                    {"busbw", busbw},
                                    {"expected_busbw", expected},
                                    {of_nodes ? "nodes" : "domains", domains.size()}},
                       .symptom = {.probe = "all_reduce", .ratio = ratio}});
}

}  // namespace

Fault NvlinkStage::domain_fault(const Domain& domain, FaultMode mode,
                                const FaultMetrics& metrics) const {
  Fault fault{.mode = mode,
              .severity = severity_of(metrics, kNvlinkThresholds),
              .probe = "all_reduce",
              .metrics = metrics,
              .domain = domain.name};
  if (of_ == Of::kNodes) {
    fault.scope = Scope::kNode;
    fault.suspects = {{domain.name}};
    fault.note = "This is between its own ranks.";
  } else {
    fault.where = "inside NVLink domain " + domain.name;
  }
  return fault;
}

// Without a switch a GPU may be slow with all by design: if it is wired unlike its partners, or
// they are no faster with each other.
bool NvlinkStage::is_wired_apart(const EndpointFault& fault) const {
  const auto wiring = [&](int endpoint) { return topology_.ranks()[pair_ranks_[endpoint]].wiring; };
  std::map<Pair, double> best;
  for (const PairResult& reading : pairs_->pair_results().readings()) {
    const auto [a, b] = reading.pair;
    if (!reading.busbw || a == fault.endpoint || b == fault.endpoint ||
        pair_domains_[a] != pair_domains_[fault.endpoint]) {
      continue;
    }
    best[reading.pair] = std::max(best[reading.pair], reading.busbw->front());
  }
  return std::ranges::none_of(
             fault.partners,
             [&](int partner) { return wiring(partner) == wiring(fault.endpoint); }) ||
         std::ranges::any_of(best, [&](const auto& pair) {
           return fault.metrics.reached >= kNvlinkThresholds.fail * pair.second;
         });
}

std::vector<Fault> NvlinkStage::pair_faults() const {
  std::vector<Fault> faults;
  if (!pairs_) return faults;
  const std::map<int, Peers> known = peers();
  const auto gpu_of = [&](int endpoint) {
    Suspect suspect = topology_.suspect(pair_ranks_[endpoint]);
    suspect.nic.reset();
    return suspect;
  };
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    const Diagnosis& diagnosis = pairs_->diagnosis(mode);
    std::map<int, std::vector<Fault>> by_node;
    for (const EndpointFault& endpoint : diagnosis.endpoints) {
      if (!endpoint.metrics.confirmed) continue;
      const Domain& domain = domains_[pair_domains_[endpoint.endpoint]];
      const RankInfo& info = topology_.ranks()[pair_ranks_[endpoint.endpoint]];
      Fault fault = domain_fault(domain, mode, endpoint.metrics);
      fault.scope = Scope::kGpu;
      fault.suspects = {gpu_of(endpoint.endpoint)};
      fault.severity = severity_of(endpoint.metrics, diagnosis.thresholds);
      fault.note = fmt::format("It is so with {} other GPUs of its {}.", endpoint.partners.size(),
                               of_ == Of::kNodes ? "node" : "NVLink domain");
      if (mode == FaultMode::kSlow && !info.nvswitch && !shortfall(domain, known) &&
          is_wired_apart(endpoint)) {
        fault.severity = Severity::kWarn;
        fault.note += " With no NVSwitch, that may be how it is wired.";
      }
      by_node[info.node].push_back(std::move(fault));
    }
    for (auto& [node, own] : by_node) {
      if (own.size() > 1 && own.size() == topology_.nodes()[node].ranks.size()) {
        own.resize(1);
        own.front().scope = Scope::kNode;
        own.front().suspects = {{topology_.nodes()[node].name}};
      }
      faults.insert(faults.end(), own.begin(), own.end());
    }
    for (const PathFault& path : diagnosis.paths) {
      if (!path.metrics.confirmed) continue;
      Fault& fault = faults.emplace_back(
          domain_fault(domains_[pair_domains_[path.pair.a]], mode, path.metrics));
      fault.scope = Scope::kPath;
      fault.suspects = {gpu_of(path.pair.a), gpu_of(path.pair.b)};
      fault.note.clear();
    }
    if (mode != FaultMode::kUnreachable) continue;
    const auto blame_domain = [&](int endpoint, const FaultMetrics& metrics) {
      if (metrics.confirmed)
        faults.push_back(domain_fault(domains_[pair_domains_[endpoint]], mode, metrics));
    };
    for (const PairingGroupFault& pairing_group : diagnosis.pairing_groups)
      blame_domain(pairing_group.endpoints.front(), pairing_group.metrics);
    for (const Boundary& split : diagnosis.boundaries)
      blame_domain(split.sides[0].front(), split.metrics);
  }
  return faults;
}

std::vector<Fault> NvlinkStage::faults() const {
  std::vector<Fault> faults = pair_faults();
  std::set<std::pair<FaultMode, std::string>> explained;
  for (const Fault& fault : faults) explained.emplace(fault.mode, fault.domain);
  const std::map<int, Peers> known = peers();
  for (const Domain& domain : domains_) {
    if (domain.dropped) continue;
    if (domain.failures > 1 && !explained.contains({FaultMode::kUnreachable, domain.name})) {
      faults.push_back(domain_fault(domain, FaultMode::kUnreachable,
                                    {.confirmed = true, .readings = domain.failures}));
    }
    const std::optional<double> ratio = shortfall(domain, known);
    const auto readings = static_cast<int>(domain.rates.size());
    if (readings < 2 || explained.contains({FaultMode::kSlow, domain.name})) continue;
    if (const Swings own = swings(domain, known);
        !ratio && own.low_readings >= 4 &&
        own.chance() * static_cast<double>(domains_.size()) < kFalseAlarms) {
      double time = 0;
      for (const double rate : domain.rates) time += 1 / rate;
      const double busbw = readings / time;
      Fault& fault = faults.emplace_back(
          domain_fault(domain, FaultMode::kSlow,
                       {true, Direction::kBoth, busbw / known.at(domain.hardware_class).busbw,
                        busbw, readings, readings}));
      if (of_ == Of::kNodes) fault.swings = own;
    }
    if (!ratio) continue;
    faults.push_back(
        domain_fault(domain, FaultMode::kSlow,
                     {true, Direction::kBoth, *ratio,
                      *ratio * known.at(domain.hardware_class).busbw, readings, readings}));
  }
  // What fails in every node is the fault of none of them.
  const auto is_whole_node = [](const Fault& fault) {
    return fault.mode == FaultMode::kUnreachable && fault.scope == Scope::kNode;
  };
  std::set<std::string> failing;
  for (const Fault& fault : faults) {
    if (is_whole_node(fault)) failing.insert(fault.suspects.front().node);
  }
  if (of_ == Of::kNodes && failing.size() > 1 && failing.size() == domains_.size()) {
    Fault everywhere = *std::find_if(faults.begin(), faults.end(), is_whole_node);
    std::erase_if(faults, is_whole_node);
    faults.push_back({.mode = everywhere.mode,
                      .probe = everywhere.probe,
                      .metrics = everywhere.metrics,
                      .where = "inside every node"});
  }
  return faults;
}

void NvlinkStage::add_notes(StageNotes& notes) const {
  const std::vector<Fault> found = faults();
  std::set<std::string> at_fault;
  for (const Fault& fault : found) at_fault.insert(fault.domain);
  std::map<int, std::vector<const Domain*>> short_of_expected;
  std::vector<std::string> failed_once;
  std::set<std::string> unproven;
  const std::map<int, Peers> known = peers();
  if (pairs_) {
    note_unconfirmed(
        *pairs_, topology_, "all_reduce",
        [&](int endpoint) { return topology_.suspect(pair_ranks_[endpoint]); }, finished_, notes);
  }
  for (const Domain& domain : domains_) {
    if (domain.dropped || at_fault.contains(domain.name) || at_fault.contains("")) continue;
    if (plan_.judge_speed && !domain.rates.empty()) {
      const Peers& own = known.at(domain.hardware_class);
      const double ratio = std::ranges::max(domain.rates) / own.busbw;
      if (ratio < kNvlinkThresholds.fail * std::exp(2.5 * own.noise))
        for (const int rank : domain.ranks) unproven.insert(topology_.node_of(rank).name);
    }
    if (domain.failures > 0) failed_once.push_back(domain.name);
    if (below_expected(domain)) short_of_expected[domain.hardware_class].push_back(&domain);
  }
  if (plan_.judge_speed && !std::ranges::all_of(domains_, [](const Domain& domain) {
        return domain.expected_busbw.has_value();
      })) {
    notes.gaps.push_back({"a loss that all GPUs share in all_reduce",
                          "with no NVSwitch there is no figure to hold them to, but each other"});
  }
  if (finished_) note_unproven(topology_, "all_reduce", unproven, std::nullopt, notes);
  for (const auto& [hardware_class, domains] : short_of_expected) {
    std::vector<std::string> names;
    std::vector<double> rates;
    std::vector<double> expected;
    for (const Domain* domain : domains) {
      names.push_back(domain->name);
      rates.push_back(*std::max_element(domain->rates.begin(), domain->rates.end()));
      expected.push_back(*domain->expected_busbw);
    }
    Finding finding =
        nvlink_shortfall(names, of_ == Of::kNodes, upper_median(rates), upper_median(expected));
    if (domains.front()->rates.size() < 2) finding.severity = Severity::kWarn;
    notes.findings.push_back(std::move(finding));
  }
  if (!failed_once.empty()) {
    notes.findings.push_back(make_finding(
        "unreachable_once",
        {.summary =
             fmt::format("An all_reduce failed inside {}, and the failure was not seen again.",
                         join_some(failed_once, 4)),
         .evidence = {{"probe", "all_reduce"}, {"count", failed_once.size()}},
         .action =
             "Look for Xid and NVLink errors there, and run with --duration to catch it again.",
         .symptom = {.probe = "all_reduce"}}));
  }
}

}  // namespace diag::locate
