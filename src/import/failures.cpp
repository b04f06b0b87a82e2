#include "import/failures.hpp"

#include <algorithm>

#include "report/verdict.hpp"
#include "rules/rules.hpp"

namespace diag::import {
namespace {

using Alike = std::vector<const Failure*>;

Finding folded(const Alike& failures) {
  std::vector<const Sighting*> sightings;
  sightings.reserve(failures.size());
  for (const Failure* failure : failures) sightings.push_back(&failure->sighting);
  return fold_sightings(sightings);
}

struct Reporter {
  Suspect place;
  Alike failures;
  std::set<std::vector<std::string>> companies;  // the nodes of each test that it failed
};

Finding reported_by(const Alike& failures, std::vector<Suspect> suspects) {
  Finding finding = folded(failures);
  finding.scope = suspects.size() == 1 && suspects[0].nic ? Scope::kNic : Scope::kNode;
  finding.suspects = std::move(suspects);
  return finding;
}

// The same error on most nodes has one cause. On fewer, it takes out those where it recurred with
// other partners.
void add_findings(const Alike& failures, size_t cluster_nodes, std::vector<Finding>& findings) {
  std::map<std::string, Reporter> reporters;
  for (const Failure* failure : failures) {
    for (const Suspect& place : failure->reporters) {
      Reporter& reporter = reporters.try_emplace(place.node, Reporter{place}).first->second;
      reporter.failures.push_back(failure);
      if (failure->sighting.nodes.size() > 1) reporter.companies.insert(failure->sighting.nodes);
    }
  }
  if (reporters.empty() || is_widespread(reporters.size(), cluster_nodes)) {
    Finding& finding = findings.emplace_back(folded(failures));
    std::vector<std::string> nodes;
    nodes.reserve(reporters.size());
    for (const auto& [node, reporter] : reporters) nodes.push_back(node);
    finding.nodes = known_nodes(nodes);
    return;
  }
  const bool takes_out = takes_node_out(failures[0]->sighting.finding.remedy);
  std::vector<Suspect> others;
  Alike their_failures;
  for (const auto& [node, reporter] : reporters) {
    if (takes_out && reporter.companies.size() > 1) {
      findings.push_back(reported_by(reporter.failures, {reporter.place}));
      continue;
    }
    others.push_back(reporter.place);
    their_failures.insert(their_failures.end(), reporter.failures.begin(), reporter.failures.end());
  }
  if (others.empty()) return;
  std::ranges::sort(their_failures);
  their_failures.erase(std::unique(their_failures.begin(), their_failures.end()),
                       their_failures.end());
  Finding& finding = findings.emplace_back(reported_by(their_failures, std::move(others)));
  if (takes_out) finding.remedy = Remedy::kRerun;
}

}  // namespace

std::vector<std::string> Failures::add(const PlacedTest& placed, bool ended_well) {
  const logs::LoggedTest& test = placed.test;
  for (const std::string& node : placed.nodes) {
    const auto host = test.hosts.find(logs::short_name(node));
    const auto settings =
        host == test.hosts.end() ? logs::HostLog().settings : host->second.settings;
    std::erase_if(steady_settings_.try_emplace(node, settings).first->second,
                  [&](const auto& one) { return std::ranges::count(settings, one) == 0; });
  }
  const uint64_t last_bytes = test.rows.empty() ? 0 : test.rows.back().bytes;
  if (placed.is_pair) {
    uint64_t& largest = largest_bytes_[placed.collective];
    largest = std::max(largest, last_bytes);
  }
  if (ended_well) return {};
  Stopped& stopped = stopped_.emplace_back(Stopped{failure_of(placed), placed.collective});
  if (!test.sizes && !test.rows.empty()) stopped.open_end_bytes = last_bytes;
  std::vector<std::string> nodes;
  for (const Suspect& reporter : stopped.failure.reporters) nodes.push_back(reporter.node);
  return nodes;
}

// Among the logs of many pairs, one that stops before the others do is a hang. Alone, or with as
// many rows as any, it may only have been copied without its end.
bool Failures::may_be_cut_short(const Stopped& stopped, size_t pairs) const {
  return stopped.failure.sighting.finding.id == "log_unfinished" &&
         (pairs == 1 || stopped.open_end_bytes == largest_bytes_.at(stopped.collective));
}

locate::OfflineDiagnosis Failures::diagnose(const Report& report, size_t pairs) const {
  std::vector<locate::FailedRun> runs;
  Alike of_runs;
  std::map<std::string, Alike> apart;  // by likeness
  for (const Stopped& stopped : stopped_) {
    const Failure& failure = stopped.failure;
    if (failure.run && !may_be_cut_short(stopped, pairs)) {
      runs.push_back(*failure.run);
      of_runs.push_back(&failure);
    } else {
      apart[failure.likeness].push_back(&failure);
    }
  }
  locate::OfflineDiagnosis diagnosis = locate::diagnose_offline(report, runs);
  for (const size_t run : diagnosis.unplaced) apart[of_runs[run]->likeness].push_back(of_runs[run]);

  // The logs may be of many jobs, so the rules get no ranks or versions to hold against each other.
  Report facts;
  for (const auto& [node, settings] : steady_settings_) {
    facts.nodes.push_back({.name = node, .settings = settings});
  }
  // In a live run all_reduce is the probe that stays inside a node.
  for (Finding& finding : diagnosis.findings) finding.symptom.probe.clear();
  diagnosis.findings = rules::attach_causes(facts, std::move(diagnosis.findings));
  for (const auto& [likeness, failures] : apart) {
    add_findings(failures, report.nodes.size(), diagnosis.findings);
  }
  return diagnosis;
}

}  // namespace diag::import
