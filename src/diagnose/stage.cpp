#include "diagnose/stage.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace diag::locate {
namespace {

// The slow paths of several rails between the same two nodes are one fault.
void add_paths(const Explanation& explanation, const Fault& blank, const EndNamer& name,
               std::vector<Fault>& faults) {
  std::map<std::pair<std::string, std::string>, size_t> by_nodes;
  for (const PathFault& path : explanation.paths) {
    if (!path.extent.confirmed) continue;
    Fault fault = blank;
    fault.scope = Scope::kPath;
    fault.extent = path.extent;
    fault.severity = severity_of(path.extent, explanation.thresholds);
    fault.suspects = {name(path.pair.a), name(path.pair.b)};
    fault.note = path.ends_cleared
                     ? "Each end is fine with other partners."
                     : "With no other partner to try, the two ends cannot be told apart.";
    fault.evidence["ends_cleared"] = path.ends_cleared;
    const auto [place, first] =
        by_nodes.try_emplace({fault.suspects[0].node, fault.suspects[1].node}, faults.size());
    if (first) {
      faults.push_back(std::move(fault));
      continue;
    }
    Fault& known = faults[place->second];
    fault.evidence["paths"] = known.evidence.value("paths", 1) + 1;
    const Direction direction = combined(known.extent.direction, fault.extent.direction);
    if (known.extent.share <= fault.extent.share) fault.extent = known.extent;
    fault.extent.direction = direction;
    fault.severity = std::max(fault.severity, known.severity);
    for (Suspect& suspect : fault.suspects) suspect = {suspect.node};
    known = std::move(fault);
  }
}

}  // namespace

std::optional<Reading> reading_of(Pair pair, const ProbeResult& result) {
  if (result.status == ProbeResult::Status::kNotTested) return std::nullopt;
  Reading reading{.pair = pair,
                  .failed = result.status == ProbeResult::Status::kFailed,
                  .corrupt = !result.corruptions.empty()};
  const auto usable = [](double value) { return std::isfinite(value) && value > 0; };
  if (reading.failed) return reading;
  if (!result.busbw.empty() && std::all_of(result.busbw.begin(), result.busbw.end(), usable)) {
    reading.busbw = {result.busbw.front(), result.busbw.back()};
  }
  if (usable(result.latency_us.value_or(0))) reading.latency_us = result.latency_us;
  return reading;
}

std::vector<std::optional<Reading>> readings_of(const Batch& batch,
                                                const std::vector<ProbeResult>& results) {
  std::vector<std::optional<Reading>> readings;
  readings.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i)
    readings.push_back(reading_of(batch.pairs[i], results[i]));
  return readings;
}

double transfer_time_s(Level level, Load load) {
  if (load == Load::kQuiet) return 0.3;
  return level == Level::kQuick ? 0.15 : 0.25;
}

std::vector<Policy> hard_policies() {
  return {{.symptom = Symptom::kUnreachable}, {.symptom = Symptom::kCorruption}};
}

std::vector<Fault> fabric_faults(const Explanation& explanation, Symptom symptom,
                                 const std::string& probe, const EndNamer& name,
                                 const std::function<std::string(int pool)>& rail_name,
                                 size_t pool_count) {
  const Fault blank{.symptom = symptom, .probe = probe};
  const auto with_extent = [&](Scope scope, const Extent& extent) {
    Fault fault = blank;
    fault.scope = scope;
    fault.extent = extent;
    fault.severity = severity_of(extent, explanation.thresholds);
    return fault;
  };
  std::vector<Fault> faults;
  for (const Split& split : explanation.splits) {
    if (!split.extent.confirmed) continue;
    Fault boundary = with_extent(Scope::kBoundary, split.extent);
    for (const std::vector<int>& side : split.sides) {
      std::vector<std::string>& names = boundary.groups.emplace_back();
      for (const int end : side) names.push_back(name(end).node);
    }
    Fault& holder = add_boundary(faults, std::move(boundary));
    if (pool_count < 2 || !rail_name) continue;
    holder.evidence["rails"].push_back(rail_name(split.pool));
    const auto rails = holder.evidence["rails"].get<std::vector<std::string>>();
    holder.where = rails.size() >= pool_count ? "every rail" : join(rails);
  }
  add_paths(explanation, blank, name, faults);

  const auto whole = static_cast<size_t>(
      std::count_if(explanation.pools.begin(), explanation.pools.end(),
                    [](const PoolFault& pool) { return pool.extent.confirmed && !pool.partly; }));
  for (const PoolFault& pool : explanation.pools) {
    if (!pool.extent.confirmed) continue;
    const bool rail = !pool.partly && rail_name && whole < pool_count;
    Fault& fault =
        faults.emplace_back(with_extent(rail ? Scope::kRail : Scope::kCluster, pool.extent));
    if (pool.partly) {
      fault.where = "between many pairs of nodes";
      fault.note = "Other pairs are fine, and no one boundary parts them.";
      // It may be how the fabric was built.
      if (pool.extent.share >= kExpectedFailShare) fault.severity = Severity::kWarn;
    } else if (rail) {
      fault.where = "on " + rail_name(pool.pool);
      fault.note = fmt::format("It is so on all {} nodes.", pool.ends.size());
      fault.evidence["rail"] = rail_name(pool.pool);
    } else {
      fault.where = "between all nodes";
    }
  }
  return faults;
}

}  // namespace diag::locate
