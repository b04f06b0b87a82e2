#include "diagnose/locator.hpp"

#include <algorithm>
#include <stdexcept>

#include "diagnose/pass.hpp"
#include "diagnose/tally.hpp"

namespace diag {

using namespace locate;

class Locator::State {
 public:
  State(const std::vector<Node>& nodes, const std::vector<Rank>& ranks, const LocatorOptions& given)
      : roster(nodes, ranks, given.backend),
        options(given),
        pass(std::make_unique<Pass>(roster, corruption, PassPlan{given}, std::vector<Fault>())) {}

  void start_pass(PassPlan plan);
  std::vector<Fault> faults() const;
  Remarks remarks() const;
  void add_context(Fault& fault) const;
  std::vector<Finding> repeated_dips(const std::vector<Fault>& faults) const;

  Roster roster;
  LocatorOptions options;
  CorruptionLog corruption;
  Tally tally;
  std::unique_ptr<Pass> pass;
  // By probe and rank, how it last failed.
  std::map<std::pair<std::string, int>, std::shared_ptr<const Json>> failures;

  // Of the passes before this one.
  std::vector<Fault> earlier_faults;
  Remarks earlier_remarks;
  std::vector<Pair> earlier_dips;
  std::map<std::string, int> passes_seen;
  int timed_passes = 0;
};

void Locator::State::start_pass(PassPlan plan) {
  earlier_remarks = remarks();
  const std::vector<Fault> found = fold(pass->faults());
  for (const Fault& fault : found) ++passes_seen[identity_of(fault)];
  earlier_faults.insert(earlier_faults.end(), found.begin(), found.end());
  earlier_faults = fold(std::move(earlier_faults));
  for (const Pair dip : pass->dips()) earlier_dips.push_back(dip);
  timed_passes += pass->plan().judge_speed ? 1 : 0;
  plan.number = pass->plan().number + 1;
  pass = std::make_unique<Pass>(roster, corruption, plan, earlier_faults);
}

std::vector<Fault> Locator::State::faults() const {
  const std::vector<Fault> current = fold(pass->faults());
  std::map<std::string, int> seen = passes_seen;
  for (const Fault& fault : current) ++seen[identity_of(fault)];
  std::vector<Fault> all = earlier_faults;
  std::erase_if(all, [&](const Fault& fault) {
    return fault.suspects.size() == 1 &&
           roster.machines()[*roster.find_machine(fault.suspects[0].node)].dropped;
  });
  all.insert(all.end(), current.begin(), current.end());
  for (Fault& fault : corruption.faults(roster)) all.push_back(std::move(fault));
  all = fold(std::move(all));
  const int passes = timed_passes + (pass->plan().judge_speed ? 1 : 0);
  for (Fault& fault : all) {
    add_context(fault);
    if (passes < 2 || is_hard(fault.symptom)) continue;
    fault.evidence["passes"] = passes;
    fault.evidence["passes_seen"] = std::max(1, seen[identity_of(fault)]);
  }
  return all;
}

// One remark of each kind for each probe, the gravest or else the first, and one on congestion.
Remarks Locator::State::remarks() const {
  Remarks all = earlier_remarks;
  Remarks current = pass->remarks();
  const size_t from_earlier = all.findings.size();
  for (Finding& finding : current.findings) {
    const auto last =
        finding.id == "congestion" ? all.findings.end() : all.findings.begin() + from_earlier;
    const auto same = std::find_if(all.findings.begin(), last, [&](const Finding& known) {
      return known.id == finding.id &&
             (finding.id == "congestion" || known.evidence["probe"] == finding.evidence["probe"]);
    });
    if (same == last) {
      all.findings.push_back(std::move(finding));
    } else if (finding.severity > same->severity) {
      *same = std::move(finding);
    }
  }
  // A later pass measures again what an earlier one did.
  if (timed_passes == 0) all.gaps = std::move(current.gaps);
  return all;
}

void Locator::State::add_context(Fault& fault) const {
  if (fault.symptom == Symptom::kUnreachable) {
    std::vector<int> ranks;
    if (!fault.suspects.empty()) {
      const Suspect& suspect = fault.suspects.front();
      ranks = suspect.rank ? std::vector{*suspect.rank}
                           : roster.machines()[*roster.find_machine(suspect.node)].ranks;
    }
    const auto failure = std::find_if(failures.begin(), failures.end(), [&](const auto& entry) {
      return entry.first.first == fault.probe &&
             (ranks.empty() || std::count(ranks.begin(), ranks.end(), entry.first.second) > 0);
    });
    if (failure != failures.end()) fault.evidence.update(*failure->second);
  }
  if (fault.scope != Scope::kBoundary) return;
  for (const char* key : {"rack", "block"}) {
    std::array<std::set<std::string>, 2> labels;
    for (const size_t side : {0U, 1U}) {
      for (const std::string& name : fault.groups[side]) {
        const Machine& machine = roster.machines()[*roster.find_machine(name)];
        labels[side].insert(machine.labels.contains(key) ? machine.labels.at(key) : "");
      }
    }
    for (const size_t side : {1U, 0U}) {
      const std::string& label = *labels[side].begin();
      if (labels[side].size() > 1 || label.empty() || labels[1 - side].contains(label)) continue;
      fault.evidence[key] = label;
      fault.note =
          fmt::format("The {} group is {} {}.", side == 0 ? "first" : "second", key, label);
      return;
    }
  }
}

// An end that dips far more often than the others, yet never stays slow for long enough to confirm.
std::vector<Finding> Locator::State::repeated_dips(const std::vector<Fault>& faults) const {
  std::vector<Pair> dips = pass->dips();
  dips.insert(dips.end(), earlier_dips.begin(), earlier_dips.end());
  std::map<int, std::multiset<int>> partners;
  for (const auto& [a, b] : dips) {
    partners[a].insert(b);
    partners[b].insert(a);
  }
  std::set<std::string> blamed;
  for (const Fault& fault : faults) {
    if (fault.suspects.size() == 1) blamed.insert(fault.suspects.front().node);
  }
  std::vector<Finding> findings;
  for (const auto& [rank, own] : partners) {
    const double usual = 2.0 * static_cast<double>(dips.size() - own.size()) /
                         static_cast<double>(roster.members().size());
    if (static_cast<double>(own.size()) < 4 + 4 * usual ||
        std::set(own.begin(), own.end()).size() < 3)
      continue;
    const Suspect suspect = roster.suspect(rank);
    if (blamed.contains(suspect.node)) continue;
    findings.push_back(
        {.id = "intermittent_nic",
         .severity = Severity::kWarn,
         .scope = Scope::kNic,
         .suspects = {suspect},
         .summary =
             fmt::format("{} dipped or failed {} times, and each time was fine when retested.",
                         label_of(suspect), own.size()),
         .evidence = {{"probe", "link"},
                      {"dips", own.size()},
                      {"dips_per_other_rank", rounded_share(usual)}},
         .action = "Check its port for link flaps and symbol errors, and reseat its cable."});
  }
  return findings;
}

Locator::Locator(const std::vector<Node>& nodes, const std::vector<Rank>& ranks,
                 const LocatorOptions& options)
    : state_(std::make_unique<State>(nodes, ranks, options)) {}

Locator::~Locator() = default;

std::optional<Round> Locator::next_round() { return state_->pass->next(); }

void Locator::record(const Round& round, const std::vector<ProbeResult>& results) {
  if (results.size() != round.probes.size()) throw std::logic_error("each probe needs one result");
  for (size_t i = 0; i < results.size(); ++i) {
    const Probe& probe = round.probes[i];
    state_->corruption.record(probe, results[i]);
    state_->tally.record(state_->roster, probe, results[i]);
    if (results[i].status != ProbeResult::Status::kFailed) continue;
    Json failure = {{"error", results[i].error}, {"failed_ranks", probe.ranks}};
    if (results[i].evidence.is_object()) failure.update(results[i].evidence);
    const auto shared = std::make_shared<const Json>(std::move(failure));
    for (const int rank : probe.ranks) state_->failures[{probe_name(probe.kind), rank}] = shared;
  }
  state_->pass->record(round, results);
}

void Locator::drop_node(const std::string& name) {
  const std::optional<int> machine = state_->roster.find_machine(name);
  if (!machine || state_->roster.machines()[*machine].dropped) return;
  state_->roster.drop(*machine);
  state_->pass->drop(*machine);
}

void Locator::repeat() { state_->start_pass({state_->options}); }

void Locator::recheck() {
  PassPlan plan{.options = state_->options, .judge_speed = false};
  plan.options.level = Level::kQuick;
  state_->start_pass(plan);
}

std::vector<Finding> Locator::findings() const {
  const std::vector<Fault> faults = state_->faults();
  std::vector<Finding> findings;
  findings.reserve(faults.size());
  for (const Fault& fault : faults) findings.push_back(describe(fault));
  for (Finding& finding : state_->repeated_dips(faults)) findings.push_back(std::move(finding));
  for (Finding& finding : state_->remarks().findings) findings.push_back(std::move(finding));
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  return findings;
}

void Locator::describe_coverage(Coverage& coverage) const {
  state_->tally.describe(state_->roster, state_->options.level, coverage);
  for (Gap& gap : state_->remarks().gaps) coverage.not_tested.push_back(std::move(gap));
}

}  // namespace diag
