#include "rules/machine/floors.hpp"

#include <algorithm>

#include "base/stats.hpp"
#include "base/text.hpp"

namespace diag::rules {
namespace {

// Empty unless the measurement has every GPU of each of its nodes.
std::set<std::string> whole_nodes_of(const Measurement& measurement, const MachineType& type,
                                     const Report& report) {
  std::set<std::string> nodes;
  for (const int rank : measurement.ranks) nodes.insert(report.ranks.at(rank).node);
  const auto on_them = [&](const Rank& rank) { return nodes.contains(rank.node); };
  const int64_t whole = type.gpus && type.gpus->count
                            ? std::ssize(nodes) * *type.gpus->count
                            : std::count_if(report.ranks.begin(), report.ranks.end(), on_them);
  if (std::ssize(measurement.ranks) != whole) nodes.clear();
  return nodes;
}

}  // namespace

bool settings_hold(const Floor& floor, const Report& report) {
  const auto& settings = report.run.settings;
  return std::includes(settings.begin(), settings.end(), floor.settings.begin(),
                       floor.settings.end());
}

std::string describe_conditions(const Floor& floor) {
  std::vector<std::string> sizes;
  sizes.reserve(floor.sizes_bytes.size());
  for (const uint64_t bytes : floor.sizes_bytes) sizes.push_back(format_bytes(bytes));
  std::string text = fmt::format("{} of {} on {} node{}", name_of(floor.collective), join(sizes),
                                 floor.nodes, floor.nodes == 1 ? "" : "s");
  for (const auto& [name, value] : floor.settings) text += fmt::format(" with {}={}", name, value);
  return text;
}

std::map<std::set<std::string>, double> readings_of(const Floor& floor, const MachineType& type,
                                                    const Report& report) {
  std::map<std::set<std::string>, std::vector<double>> best;
  const auto source =
      settings_hold(floor, report) ? std::nullopt : std::optional(describe_conditions(floor));
  for (const Measurement& measurement : report.measurements) {
    if (is_experiment(measurement.step) || measurement.source != source) continue;
    if (measurement.collective != name_of(floor.collective)) continue;
    for (size_t i = 0; i < floor.sizes_bytes.size(); ++i) {
      // A size is rounded down to suit the number of ranks.
      const uint64_t wanted = floor.sizes_bytes[i];
      if (measurement.bytes > wanted || measurement.bytes < wanted - wanted / 100) continue;
      const auto nodes = whole_nodes_of(measurement, type, report);
      if (std::ssize(nodes) != floor.nodes) continue;
      double& busbw = best.try_emplace(nodes, floor.sizes_bytes.size(), -1.0).first->second[i];
      busbw = std::max(busbw, measurement.busbw);
    }
  }
  std::map<std::set<std::string>, double> readings;
  for (const auto& [nodes, by_size] : best) {
    if (*std::min_element(by_size.begin(), by_size.end()) >= 0) readings[nodes] = mean(by_size);
  }
  return readings;
}

std::vector<Floor> floors_to_measure(const MachineType& type, int usable_nodes) {
  std::vector<Floor> floors;
  for (const Floor& floor : type.floors) {
    if (floor.nodes > usable_nodes) continue;
    const auto twin = std::ranges::find(floors, describe_conditions(floor), describe_conditions);
    if (twin == floors.end()) {
      floors.push_back(floor);
    } else if (floor.busbw > twin->busbw) {
      *twin = floor;
    }
  }
  return floors;
}

std::vector<Finding> check_floors(const MachineType& type, const Report& report,
                                  const std::set<std::string>& blamed) {
  std::map<std::string, Finding> missed;  // by conditions: a type may give a warn and a fail limit
  std::set<std::string> not_applied;
  for (const Floor& floor : type.floors) {
    const std::string conditions = describe_conditions(floor);
    auto readings = readings_of(floor, type, report);
    std::erase_if(readings, [&](const auto& reading) {
      return std::any_of(reading.first.begin(), reading.first.end(),
                         [&](const std::string& node) { return blamed.contains(node); });
    });
    if (readings.empty()) {
      not_applied.insert(conditions);
      continue;
    }
    const auto& worst = *std::min_element(readings.begin(), readings.end(),
                                          [](auto& a, auto& b) { return a.second < b.second; });
    if (worst.second >= floor.busbw) continue;
    if (missed.contains(conditions) && missed[conditions].severity >= floor.severity) continue;
    std::set<std::string> below;
    for (const auto& [nodes, busbw] : readings) {
      if (busbw < floor.busbw) below.insert(nodes.begin(), nodes.end());
    }
    missed[conditions] = make_finding(
        "machine_floor",
        {.severity = floor.severity,
         // In a group, one node may hold the others back.
         .nodes = floor.nodes == 1 ? std::optional(std::vector(below.begin(), below.end()))
                                   : std::nullopt,
         .summary = fmt::format("{} reached {:.4g} GB/s, below the floor of {:g} GB/s for {}",
                                conditions, worst.second, floor.busbw, type.name),
         .evidence = {{"busbw", worst.second},
                      {"floor_busbw", floor.busbw},
                      {"nodes", worst.first},
                      {"nodes_below", below},
                      {"source", floor.source}}});
  }

  std::vector<Finding> findings;
  findings.reserve(missed.size() + 1);
  for (auto& entry : missed) findings.push_back(std::move(entry.second));
  if (!not_applied.empty()) {
    findings.push_back(make_finding(
        "machine_floor_not_applied",
        {.summary = fmt::format("This run did not meet the conditions of a floor of {}: {}",
                                type.name, fmt::join(not_applied, "; ")),
         .evidence = {{"conditions", not_applied}}}));
  }
  return findings;
}

}  // namespace diag::rules
