#include "locate/offline.hpp"

#include <algorithm>
#include <cmath>

#include "locate/stages/stage.hpp"

namespace diag::locate {
namespace {

// Runs that can be compared: the same collective, ranks, type and reduction.
using SeriesKey = std::tuple<std::string, size_t, std::string, std::string>;
using RatesBySize = std::map<uint64_t, std::vector<double>>;
using Series = std::map<Pair, RatesBySize>;

class NodeNames {
 public:
  explicit NodeNames(const std::set<std::string>& names) : names_(names.begin(), names.end()) {}
  int index(const std::string& name) const {
    return static_cast<int>(std::lower_bound(names_.begin(), names_.end(), name) - names_.begin());
  }
  Suspect operator()(int index) const { return {names_[index]}; }
  size_t size() const { return names_.size(); }

 private:
  std::vector<std::string> names_;
};

std::set<std::string> nodes_of(const FailedRun& run) {
  return {run.nodes.begin(), run.nodes.end()};
}

std::map<SeriesKey, Series> series_of(const Report& report, const NodeNames& names) {
  std::map<SeriesKey, Series> all;
  for (const Measurement& measurement : report.measurements) {
    std::set<int> nodes;
    for (const int rank : measurement.ranks) nodes.insert(names.index(report.ranks.at(rank).node));
    if (nodes.size() != 2 || !std::isfinite(measurement.busbw) || measurement.busbw <= 0) continue;
    const SeriesKey key(measurement.collective, measurement.ranks.size(), measurement.type,
                        measurement.op);
    all[key][{*nodes.begin(), *nodes.rbegin()}][measurement.bytes].push_back(measurement.busbw);
  }
  return all;
}

// A slow path falls further behind as the size grows, so each pair is judged at the largest size
// that it shares with half of the others, and by its best reading there.
std::vector<PairResult> largest_readings(const Series& series, std::set<Pair>& read_once) {
  RatesBySize by_size;
  for (const auto& [pair, sizes] : series) {
    for (const auto& [bytes, rates] : sizes)
      by_size[bytes].push_back(*std::max_element(rates.begin(), rates.end()));
  }
  std::map<uint64_t, double> healthy;
  for (const auto& [bytes, rates] : by_size) {
    if (rates.size() * 2 >= series.size()) healthy[bytes] = healthy_rate(rates, 0.85);
  }
  std::vector<PairResult> readings;
  for (const auto& [pair, sizes] : series) {
    const auto size = std::find_if(sizes.rbegin(), sizes.rend(), [&](const auto& entry) {
      return healthy.contains(entry.first);
    });
    if (size == sizes.rend()) continue;
    const double scale = healthy.rbegin()->second / healthy.at(size->first);
    // Far from the top of the curve, a run that stopped early shows latency and noise.
    if (scale > 2) continue;
    const double rate = *std::max_element(size->second.begin(), size->second.end()) * scale;
    readings.push_back({.pair = pair, .busbw = std::array{rate, rate}});
    if (size->second.size() == 1) read_once.insert(pair);
  }
  return readings;
}

std::vector<Fault> faults_in(std::vector<PairResult> readings, FaultMode mode,
                             const std::string& probe, const NodeNames& names) {
  PairResults pair_results(std::vector<Endpoint>(names.size()), 0.85);
  std::vector<bool> absent(names.size(), true);
  for (const PairResult& reading : readings)
    absent[reading.pair.a] = absent[reading.pair.b] = false;
  pair_results.add_round(Load::kSurvey, std::move(readings));
  pair_results.grade();
  // With no retest to tell a small loss from a tier, only what lies below every tier counts.
  Thresholds limits = kLinkThresholds;
  limits.path = limits.tier;
  limits.endpoint = kLinkThresholds.path;
  Diagnosis diagnosis =
      diagnose(pair_results, {.mode = mode, .thresholds = limits, .offline = true}, absent);

  std::vector<Fault> faults;
  std::set<int> blamed;
  for (const EndpointFault& endpoint : diagnosis.endpoints) {
    if (endpoint.partners.size() < 2) continue;
    blamed.insert(endpoint.endpoint);
    Fault fault{.mode = mode,
                .scope = Scope::kNode,
                .severity = severity_of(endpoint.metrics, diagnosis.thresholds),
                .probe = probe,
                .metrics = endpoint.metrics,
                .suspects = {names(endpoint.endpoint)},
                .note = fmt::format("It is so with {} partners that are fine with others.",
                                    endpoint.partners.size())};
    faults.push_back(std::move(fault));
  }
  // An endpoint with too few partners to be singled out leaves its pairs as the explanation.
  std::set<Pair> listed;
  for (const EndpointFault& endpoint : diagnosis.endpoints) {
    for (const int index : pair_results.readings_of(endpoint.endpoint)) {
      const PairResult& reading = pair_results.readings()[index];
      if (blamed.contains(reading.pair.a) || blamed.contains(reading.pair.b)) continue;
      const double rate = reading.busbw ? reading.busbw->front() : 0;
      const double ratio = reading.failed ? 0 : reading.busbw ? pair_results.ratio(reading) : 1;
      if (ratio >= limits.path || !listed.insert(reading.pair).second) continue;
      diagnosis.paths.push_back({reading.pair, {true, Direction::kBoth, ratio, rate, 1, 1}});
    }
  }
  for (Fault& fault : fabric_faults(diagnosis, mode, probe, std::cref(names), nullptr, 1)) {
    faults.push_back(std::move(fault));
  }
  return faults;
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
      if (!covers(fault, nodes) || (!unreachable && fault.suspects.empty())) return 0;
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
  fault.severity = Severity::kFail;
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
  Finding finding = describe(fault);
  if (error.empty() && finding.kind == Kind::kUnreachable) finding.kind = Kind::kHang;
  return finding;
}

}  // namespace

std::vector<Finding> diagnose_offline(const Report& report, const std::vector<FailedRun>& failed) {
  std::set<std::string> all_nodes;
  for (const Rank& rank : report.ranks) all_nodes.insert(rank.node);
  for (const FailedRun& run : failed) all_nodes.insert(run.nodes.begin(), run.nodes.end());
  const NodeNames names(all_nodes);

  std::vector<Fault> faults;
  std::map<Pair, bool> pair_failed;
  for (const auto& [key, series] : series_of(report, names)) {
    for (const auto& [pair, sizes] : series) pair_failed[pair] = false;
    std::set<Pair> read_once;
    for (Fault& fault : faults_in(largest_readings(series, read_once), FaultMode::kSlow,
                                  std::get<0>(key), names)) {
      const bool path = fault.scope == Scope::kPath;
      // One reading may be a dip.
      if (path && read_once.contains(
                      {names.index(fault.suspects[0].node), names.index(fault.suspects[1].node)})) {
        fault.severity = Severity::kWarn;
      }
      faults.push_back(std::move(fault));
    }
  }
  for (const FailedRun& run : failed) {
    const std::set<std::string> nodes = nodes_of(run);
    if (nodes.size() == 2)
      pair_failed[{names.index(*nodes.begin()), names.index(*nodes.rbegin())}] = true;
  }
  std::vector<PairResult> outcomes;
  outcomes.reserve(pair_failed.size());
  for (const auto& [pair, fails] : pair_failed) outcomes.push_back({.pair = pair, .failed = fails});
  for (Fault& fault : faults_in(std::move(outcomes), FaultMode::kUnreachable, "", names)) {
    faults.push_back(std::move(fault));
  }

  faults = fold(std::move(faults));
  drop_explained_paths(faults, failed);
  const std::vector<std::vector<const FailedRun*>> runs = assign_runs(faults, failed);
  std::vector<Finding> findings;
  findings.reserve(faults.size());
  for (size_t i = 0; i < faults.size(); ++i)
    findings.push_back(finding_of(std::move(faults[i]), runs[i]));
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity > b.severity; });
  return findings;
}

}  // namespace diag::locate
