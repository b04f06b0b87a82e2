// Symptoms that a setting explains. No part is at fault for them.
#include <algorithm>

#include "base/text.hpp"
#include "report/settings.hpp"
#include "report/verdict.hpp"
#include "rules/causes.hpp"

namespace diag::rules {
namespace {

// NCCL's words when a setting cannot be followed, and the settings that can lead to them.
struct Refusal {
  std::vector<const char*> words;  // all of them
  std::vector<std::string> settings;
};

const std::vector<Refusal> kRefusals = {
    {{"error 5", "algorithm/protocol"}, {"NCCL_ALGO", "NCCL_PROTO"}},
    {{"Unrecognized", "token"}, {"NCCL_ALGO", "NCCL_PROTO"}},
    {{"must have a prefix"}, {"NCCL_ALGO", "NCCL_PROTO"}},
    {{"XML"}, {"NCCL_GRAPH_FILE", "NCCL_TOPO_FILE"}},
    {{"Error: network", "not found"},
     {"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_HCA"}},
    {{"Failed to initialize any NET plugin"},
     {"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_HCA"}},
    {{"no socket interface found"}, {"NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY"}},
    {{"MNNVL is not supported"}, {"NCCL_MNNVL_ENABLE"}},
    {{"PXN should not use host buffers"}, {"NCCL_NET_GDR_READ"}},
    {{"ibv_query_gid"}, {"NCCL_IB_GID_INDEX"}},
};

std::optional<std::string> refused_setting(const CauseContext& c) {
  for (const Refusal& refusal : kRefusals) {
    if (!std::ranges::all_of(refusal.words, [&](const char* word) { return c.says(word); }))
      continue;
    for (const NodeView* view : c.nodes) {
      const auto settings = settings_among(view->node, refusal.settings);
      if (!settings.empty()) return fmt::format("NCCL cannot work under {}.", join(settings));
    }
  }
  return std::nullopt;
}

// What most nodes share cannot be why one is slower than the rest.
std::optional<std::string> slowing_setting(const CauseContext& c) {
  using enum NcclFeature;
  const std::string& probe = c.finding.symptom.probe;
  const auto features = probe == "link"         ? std::vector{kRdma, kGpuDirect}
                        : probe == "all_reduce" ? std::vector{kPeerToPeer}
                                                : std::vector{kRdma, kGpuDirect, kPeerToPeer};
  for (const NcclFeature feature : features) {
    const auto is_off = [&](const NodeView& view) {
      return setting_against(view.node, feature).has_value();
    };
    const auto holder = std::ranges::find_if(c.nodes, [&](auto* view) { return is_off(*view); });
    if (holder == c.nodes.end()) continue;
    const size_t holders = std::ranges::count_if(c.cluster.nodes, is_off);
    const size_t nodes = c.cluster.nodes.size();
    const bool shared = holders == nodes || is_widespread(holders, nodes);
    if (shared != (c.finding.scope == Scope::kCluster)) continue;
    return fmt::format("{} on {} turns {} off.", *setting_against((*holder)->node, feature),
                       holders == 1 ? (*holder)->name() : fmt::format("{} nodes", holders),
                       name_of(feature));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> setting_at_fault(const CauseContext& c) {
  if (c.cured_by == "settings") {
    return fmt::format("It passes without {}.", join(c.finding.symptom.settings));
  }
  return c.finding.kind == Kind::kSlow ? slowing_setting(c) : refused_setting(c);
}

}  // namespace diag::rules
