#include "locate/offline.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "locate/offline_speed.hpp"
#include "report/verdict.hpp"

namespace diag::locate {
namespace {

std::set<std::string> nodes_of(const FailedRun& run) {
  return {run.nodes.begin(), run.nodes.end()};
}

bool parts(const Fault& boundary, const std::set<std::string>& nodes) {
  return std::all_of(boundary.groups.begin(), boundary.groups.end(), [&](const auto& group) {
    return std::any_of(nodes.begin(), nodes.end(), [&](const std::string& node) {
      return std::find(group.begin(), group.end(), node) != group.end();
    });
  });
}

std::set<std::string> nodes_of(const Fault& fault) {
  std::set<std::string> nodes;
  for (const Suspect& suspect : fault.suspects) nodes.insert(suspect.node);
  return nodes;
}

bool covers(const Fault& fault, const std::set<std::string>& nodes) {
  if (fault.scope == Scope::kBoundary) return parts(fault, nodes);
  const std::set<std::string> own = nodes_of(fault);
  return std::includes(nodes.begin(), nodes.end(), own.begin(), own.end());
}

// What one collective shows as paths, another may show as a boundary. And runs with a slow node
// tend to be cut off by a time limit.
void drop_explained_paths(std::vector<Fault>& faults, const std::vector<FailedRun>& failed) {
  std::set<std::set<std::string>> with_errors;
  for (const FailedRun& run : failed) {
    if (!run.error.empty()) with_errors.insert(nodes_of(run));
  }
  const std::vector<Fault> all = faults;
  std::erase_if(faults, [&](const Fault& path) {
    if (path.scope != Scope::kPath) return false;
    const std::set<std::string> nodes = nodes_of(path);
    const bool slow = path.mode == FaultMode::kSlow;
    return std::any_of(all.begin(), all.end(), [&](const Fault& other) {
      if (other.scope == Scope::kPath) {
        // A pair that is slow and also fails is one finding: a failure if there is an error.
        return other.mode != path.mode && other.suspects == path.suspects &&
               with_errors.contains(nodes) == slow;
      }
      return other.mode == FaultMode::kSlow && other.severity >= path.severity &&
             (slow || other.scope == Scope::kNode) && covers(other, nodes);
    });
  });
}

// Gives each failed run to the narrowest fault that covers it, or to a new one.
std::vector<std::vector<const FailedRun*>> assign_runs(std::vector<Fault>& faults,
                                                       const std::vector<FailedRun>& failed) {
  std::vector<std::vector<const FailedRun*>> runs(faults.size());
  for (const FailedRun& run : failed) {
    const std::set<std::string> nodes = nodes_of(run);
    const auto fit = [&](const Fault& fault) {
      const bool unreachable = fault.mode == FaultMode::kUnreachable;
      // A mere warning keeps its severity, so it cannot stand for a failure.
      const bool explains = !fault.suspects.empty() && fault.severity == Severity::kFail;
      if (!covers(fault, nodes) || (!unreachable && !explains)) return 0;
      return (unreachable ? 4 : 1) + static_cast<int>(fault.suspects.size());
    };
    auto owner = std::max_element(faults.begin(), faults.end(),
                                  [&](const Fault& a, const Fault& b) { return fit(a) < fit(b); });
    if (owner == faults.end() || fit(*owner) == 0) {
      Fault fault{
          .mode = FaultMode::kUnreachable, .metrics = {.readings = 1}, .where = "in some runs"};
      if (nodes.size() == 2) {
        fault.scope = Scope::kPath;
        fault.suspects = {{*nodes.begin()}, {*nodes.rbegin()}};
      }
      owner = faults.insert(faults.end(), std::move(fault));
      runs.emplace_back();
    }
    runs[owner - faults.begin()].push_back(&run);
  }
  return runs;
}

Finding finding_of(Fault fault, const std::vector<const FailedRun*>& runs) {
  if (runs.empty()) return describe(fault);
  constexpr size_t kListed = 16;
  if (fault.mode == FaultMode::kUnreachable) fault.severity = Severity::kFail;
  fault.evidence["failed_runs"] = runs.size();
  std::string error;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (error.empty()) error = runs[i]->error;
    if (i >= kListed) continue;
    Json entry = {{"nodes", runs[i]->nodes},
                  {"collective", runs[i]->collective},
                  {"source", runs[i]->source}};
    if (!runs[i]->error.empty()) entry["error"] = runs[i]->error;
    fault.evidence["runs"].push_back(std::move(entry));
  }
  if (!error.empty()) fault.evidence["error"] = error;
  if (!fault.note.empty()) fault.note += " ";
  const std::string count = runs.size() == 1 ? "One run" : fmt::format("{} runs", runs.size());
  fault.note += error.empty() ? count + " never finished."
                              : fmt::format("{} did not succeed: {}", count, error);
  const auto warned =
      std::ranges::find_if(runs, [](const FailedRun* run) { return !run->remark.empty(); });
  if (!error.empty()) fault.symptom.error = error;
  if (warned != runs.end()) {
    fault.symptom.nccl_warnings = (*warned)->nccl_warnings;
    fault.note += (fault.note.ends_with('.') ? " " : ". ") + (*warned)->remark;
  }
  Finding finding = describe(fault);
  if (error.empty() && finding.kind == Kind::kUnreachable) finding.kind = Kind::kHang;
  return finding;
}

std::vector<Fault> failure_faults(const std::set<Pair>& measured,
                                  const std::vector<FailedRun>& failed, const NodeNames& names) {
  std::map<Pair, bool> pair_failed;
  for (const Pair pair : measured) pair_failed[pair] = false;
  for (const FailedRun& run : failed) {
    const std::set<std::string> nodes = nodes_of(run);
    if (nodes.size() == 2)
      pair_failed[{names.index(*nodes.begin()), names.index(*nodes.rbegin())}] = true;
  }
  std::vector<PairResult> outcomes;
  outcomes.reserve(pair_failed.size());
  for (const auto& [pair, fails] : pair_failed) outcomes.push_back({.pair = pair, .failed = fails});
  return faults_in_outcomes(std::move(outcomes), names);
}

std::set<std::string> failing_nodes(const std::vector<Fault>& faults) {
  std::set<std::string> nodes;
  for (const Fault& fault : faults) {
    if (fault.scope == Scope::kNode && fault.severity == Severity::kFail)
      nodes.insert(fault.suspects[0].node);
  }
  return nodes;
}

// The same failure on most nodes has one cause, and is the fault of none of them.
std::optional<std::vector<std::string>> fold_widespread_failures(std::vector<Fault>& faults,
                                                                 size_t nodes) {
  const std::set<std::string> failing = failing_nodes(faults);
  if (!is_widespread(failing.size(), nodes)) return std::nullopt;
  std::erase_if(faults, [](const Fault& fault) { return fault.scope == Scope::kNode; });
  const std::vector listed(failing.begin(), failing.end());
  faults.push_back({.mode = FaultMode::kUnreachable,
                    .metrics = {.readings = static_cast<int>(listed.size())},
                    .where = fmt::format("of {} nodes ({})", listed.size(), join_some(listed, 4)),
                    .note = "The others are fine with one another."});
  return listed;
}

}  // namespace

OfflineDiagnosis diagnose_offline(const Report& report, const std::vector<FailedRun>& failed) {
  std::set<std::string> all_nodes;
  for (const Rank& rank : report.ranks) all_nodes.insert(rank.node);
  all_nodes.erase("");
  for (const FailedRun& run : failed) all_nodes.insert(run.nodes.begin(), run.nodes.end());
  const NodeNames names(all_nodes);
  RecordedSpeed speed = judge_recorded_speed(report, names);
  OfflineDiagnosis diagnosis{.gaps = std::move(speed.gaps)};

  // A crash speaks against a node that it follows from partner to partner, and never against a
  // path.
  std::vector<Fault> faults = failure_faults(speed.measured, failed, names);
  std::set<std::string> blamed = failing_nodes(faults);
  if (is_widespread(blamed.size(), names.size())) blamed.clear();
  blamed.merge(failing_nodes(speed.faults));
  std::vector<FailedRun> placed;
  for (size_t i = 0; i < failed.size(); ++i) {
    const auto is_blamed = [&](const std::string& node) { return blamed.contains(node); };
    if (failed[i].crashed && std::ranges::none_of(failed[i].nodes, is_blamed)) {
      diagnosis.unplaced.push_back(i);
    } else {
      placed.push_back(failed[i]);
    }
  }
  if (!diagnosis.unplaced.empty()) faults = failure_faults(speed.measured, placed, names);
  const auto widespread = fold_widespread_failures(faults, names.size());

  faults.insert(faults.begin(), speed.faults.begin(), speed.faults.end());
  faults = fold(std::move(faults));
  drop_explained_paths(faults, placed);
  const std::vector<std::vector<const FailedRun*>> runs = assign_runs(faults, placed);
  std::set<std::string> in_doubt;
  for (size_t i = 0; i < faults.size(); ++i) {
    const Fault& fault = faults[i];
    Finding& finding = diagnosis.findings.emplace_back(finding_of(fault, runs[i]));
    if (fault.scope == Scope::kCluster && fault.mode == FaultMode::kUnreachable) {
      finding.nodes = widespread;
    }
    if (fault.scope != Scope::kPath || fault.severity == Severity::kFail) continue;
    const Pair pair{names.index(fault.suspects[0].node), names.index(fault.suspects[1].node)};
    if (speed.unconfirmed.contains(pair.sorted())) in_doubt.merge(nodes_of(fault));
  }
  if (!in_doubt.empty()) {
    diagnosis.gaps.push_back({.what = "a second reading of each slow path",
                              .reason = "the only one is under the failing limit, but may be a dip",
                              .nodes = std::vector(in_doubt.begin(), in_doubt.end()),
                              .verdict = Verdict::kIncomplete});
  }
  std::ranges::stable_sort(diagnosis.findings, std::greater(), &Finding::severity);
  return diagnosis;
}

}  // namespace diag::locate
