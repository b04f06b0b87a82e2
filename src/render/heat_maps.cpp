#include <set>

#include "base/stats.hpp"
#include "base/text.hpp"
#include "render/charts.hpp"
#include "report/shape.hpp"
#include "topology/topology.hpp"

namespace diag::render {
namespace {

using NodePair = std::pair<int, int>;

// Each side of a boundary together, and within a side each block and rack, so that a fault of the
// fabric shows as a rectangle.
struct NodeOrder {
  std::vector<std::string> names;
  std::vector<size_t> dividers;
  std::map<std::string, int> position;
};

NodeOrder order_nodes(const Report& report) {
  std::map<std::string, std::vector<std::string>> places;
  for (const Rank& rank : report.ranks) places[rank.node];
  for (const Finding& finding : report.findings) {
    if (!finding.groups || finding.groups->empty()) continue;
    const std::set<std::string> first(finding.groups->front().begin(),
                                      finding.groups->front().end());
    for (auto& [name, place] : places) place.emplace_back(first.contains(name) ? "0" : "1");
  }
  const size_t boundaries = places.empty() ? 0 : places.begin()->second.size();
  for (const Node& node : report.nodes) {
    for (const char* label : {"block", "rack"}) {
      if (!places.contains(node.name) || !node.labels.contains(label)) continue;
      places[node.name].push_back(node.labels.at(label));
    }
  }
  // The length puts node9 before node10.
  std::set<std::tuple<std::vector<std::string>, size_t, std::string>> sorted;
  for (const auto& [name, place] : places) sorted.emplace(place, name.size(), name);
  NodeOrder order;
  for (const auto& [place, length, name] : sorted) {
    if (!order.names.empty() && !std::equal(place.begin(), place.begin() + boundaries,
                                            places[order.names.back()].begin())) {
      order.dividers.push_back(order.names.size());
    }
    order.position[name] = order.names.size();
    order.names.push_back(name);
  }
  return order;
}

using MapCells = std::map<NodePair, std::vector<const Measurement*>>;

// Sweeps are shown at the largest of the sizes that most pairs reached.
uint64_t common_size(const MapCells& cells) {
  std::map<uint64_t, size_t> pairs;
  for (const auto& [pair, members] : cells) {
    std::set<uint64_t> sizes;
    for (const Measurement* m : members) sizes.insert(m->bytes);
    for (const uint64_t bytes : sizes) ++pairs[bytes];
  }
  uint64_t common = pairs.rbegin()->first;
  for (const auto& [bytes, count] : pairs) {
    if (2 * count > cells.size()) common = bytes;
  }
  return common;
}

// The paths that gave an error or hung, on this rail if the finding names ranks. A NIC or node
// that did so with every partner is marked on the diagonal.
std::set<NodePair> failed_paths(const Report& report, const topology::Topology& topology,
                                const NodeOrder& order, std::optional<int> rail) {
  std::set<NodePair> failed;
  for (const Finding& finding : report.findings) {
    if (finding.suspects.empty() || (finding.scope != Scope::kPath && !blames_node(finding)))
      continue;
    if (finding.kind != Kind::kUnreachable && finding.kind != Kind::kHang &&
        finding.kind != Kind::kCrash && finding.kind != Kind::kLost) {
      continue;
    }
    const size_t rank = finding.suspects[0].rank.value_or(-1);
    if (rail && rank < report.ranks.size() && topology.rail_of(rank) != rail) continue;
    const auto a = order.position.find(finding.suspects[0].node);
    const auto b = blames_node(finding) ? a : order.position.find(finding.suspects.back().node);
    if (a == order.position.end() || b == order.position.end()) continue;
    failed.insert({{a->second, b->second}, {b->second, a->second}});
  }
  return failed;
}

Json map_json(std::string title, const MapCells& cells, bool directed, std::set<NodePair> failed) {
  const bool sweep = is_sweep(cells.begin()->second[0]->step);
  const uint64_t bytes = sweep ? common_size(cells) : 0;
  Json::array_t flat;
  for (const auto& [pair, members] : cells) {
    std::vector<double> readings;
    for (const Measurement* m : members) {
      if (!sweep || m->bytes == bytes) readings.push_back(m->busbw);
    }
    if (readings.empty()) continue;
    for (const NodePair& cell : {pair, NodePair(pair.second, pair.first)}) {
      flat.insert(flat.end(), {cell.first, cell.second, chart_figure(median(readings))});
      failed.erase(cell);
      if (directed) break;
    }
  }
  Json::array_t flat_failed;
  for (const auto& [row, column] : failed) flat_failed.insert(flat_failed.end(), {row, column});
  if (sweep) title += ", " + format_bytes(bytes);
  return {{"title", printable(title)},
          {"directed", directed},
          {"cells", flat},
          {"failed", flat_failed}};
}

}  // namespace

Json heat_maps(const Report& report) {
  const topology::Topology topology(report);
  const NodeOrder order = order_nodes(report);
  std::map<int, MapCells> rails;
  std::map<std::string, MapCells> collectives;
  for (const Measurement& m : report.measurements) {
    if (m.step != Step::kRail && m.step != Step::kPair && m.step != Step::kImport) continue;
    std::set<int> nodes;
    for (const int rank : m.ranks) nodes.insert(order.position.at(report.ranks.at(rank).node));
    if (nodes.size() != 2) continue;
    NodePair pair(*nodes.begin(), *nodes.rbegin());
    if (is_one_way(m)) {
      const Rank& sender = report.ranks[m.ranks[0]];
      if (order.position.at(sender.node) != pair.first) std::swap(pair.first, pair.second);
      rails[topology.rail_of(sender.rank)][pair].push_back(&m);
    } else {
      collectives[fmt::format("{}, {} ranks", m.collective, m.ranks.size())][pair].push_back(&m);
    }
  }
  Json maps = Json::array();
  for (const auto& [rail, cells] : rails) {
    maps.push_back(map_json(fmt::format("Rail {}, from row to column", rail), cells, true,
                            failed_paths(report, topology, order, rail)));
  }
  for (const auto& [title, cells] : collectives) {
    maps.push_back(
        map_json(title, cells, false, failed_paths(report, topology, order, std::nullopt)));
  }
  Json names = Json::array();
  for (const std::string& name : order.names) names.push_back(printable(name));
  return {{"nodes", names}, {"dividers", order.dividers}, {"maps", maps}};
}

}  // namespace diag::render
