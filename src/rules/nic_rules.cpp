// NICs and their ports. Only those that carry the job's traffic are judged.
#include <algorithm>

#include "base/text.hpp"
#include "rules/majority.hpp"
#include "rules/rule.hpp"

namespace diag::rules {
namespace {

// An RDMA device, or an interface that sockets use.
struct Nic {
  const NodeView& view;
  const std::string& name;
  const RdmaDevice* rdma = nullptr;
  const NetDevice* netdev = nullptr;
  bool certain = false;  // it carries traffic, rather than being likely to

  Severity gravity() const { return certain ? Severity::kFail : Severity::kWarn; }
};

std::vector<Nic> nics_in_use(const ClusterFacts& cluster) {
  std::vector<Nic> nics;
  for (const NodeView& view : cluster.nodes) {
    for (const RdmaDevice& device : view.node.rdma) {
      if (!cluster.on_gpus || device.accessible == false) continue;
      if (!cluster.may_carry_traffic(view, device.name)) continue;
      nics.push_back(
          {view, device.name, &device, nullptr, cluster.carries_traffic(view, device.name)});
    }
    for (const NetDevice& device : view.node.netdevs) {
      if (view.used_nics.contains(device.name))
        nics.push_back({view, device.name, nullptr, &device, true});
    }
  }
  return nics;
}

// Compares each NIC with those of its name on like nodes. Without a majority there, the node's
// other NICs of the same board are the peers, and the result is only a warning.
template <class T>
void find_odd_nics(const ClusterFacts& cluster, RuleHits& hits, const char* what,
                   std::optional<T> (*value_of)(const Nic&), bool only_lower) {
  const std::vector<Nic> nics = nics_in_use(cluster);
  std::map<std::pair<size_t, std::string_view>, Majority<T>> names;
  std::map<std::pair<const NodeView*, std::string>, Majority<T>> boards;
  const auto board_of = [](const Nic& nic) {
    const bool known = nic.rdma != nullptr && nic.rdma->model && !nic.rdma->ports.empty();
    return std::pair(&nic.view, known
                                    ? *nic.rdma->model + nic.rdma->ports[0].link_layer.value_or("")
                                    : nic.name);
  };
  for (const Nic& nic : nics) names[{nic.view.peer_group, nic.name}].add(value_of(nic));
  for (const Nic& nic : nics) {
    if (!names[{nic.view.peer_group, nic.name}].usual()) boards[board_of(nic)].add(value_of(nic));
  }
  for (const Nic& nic : nics) {
    const auto value = value_of(nic);
    const auto& namesakes = names[{nic.view.peer_group, nic.name}];
    const bool across_nodes = namesakes.usual().has_value();
    if (!across_nodes && namesakes.voters() > 1 && namesakes.counts().size() == 1) continue;
    const auto& majority = across_nodes ? namesakes : boards[board_of(nic)];
    if (!(only_lower ? majority.is_below(value) : majority.differs(value))) continue;
    Json evidence = majority.evidence(*value);
    evidence["fact"] = what;
    std::string shown = fmt::format("{}", *value);
    if constexpr (std::is_floating_point_v<T>) shown = fmt::format("{:g}", *value);
    hits.push_back(
        {on_nic(nic.view, nic.name),
         fmt::format("has {} {}, against {} like NICs", what, shown, majority.describe()), evidence,
         across_nodes && nic.certain ? std::nullopt : std::optional(Severity::kWarn)});
  }
}

bool lists_hca(const NodeView& view, const std::string& name) {
  const std::string list = view.setting("NCCL_IB_HCA").value_or("^");
  return !list.starts_with('^') && std::ranges::any_of(split(list, "=,"), [&](const auto& item) {
    return item.substr(0, item.find(':')) == name;
  });
}

void port_down(const ClusterFacts& cluster, RuleHits& hits) {
  std::map<std::pair<size_t, std::string_view>, Majority<bool>> up;
  for (const NodeView& view : cluster.nodes) {
    for (const RdmaDevice& device : view.node.rdma)
      up[{view.peer_group, device.name}].add(is_active(device));
  }
  for (const NodeView& view : cluster.nodes) {
    for (const RdmaDevice& device : view.node.rdma) {
      if (device.accessible == false || is_active(device) || device.ports.empty()) continue;
      const RdmaPort& port = device.ports[0];
      const bool listed = lists_hca(view, device.name);
      if (!port.state || (!listed && !cluster.may_carry_traffic(view, device.name))) continue;
      // One that is down on most nodes was never cabled.
      const auto& peers = up[{view.peer_group, device.name}];
      const bool up_elsewhere = peers.votes(true) > 0 && peers.votes(true) >= peers.votes(false);
      if (!up_elsewhere && (!listed || peers.voters() > 1)) continue;
      const bool certain = up_elsewhere && (listed || cluster.carries_traffic(view, device.name));
      hits.push_back({on_nic(view, device.name),
                      fmt::format("is {} ({})", *port.state,
                                  port.physical_state.value_or("link state unknown")),
                      {{"state", *port.state}, {"nodes_where_it_is_up", peers.votes(true)}},
                      certain ? Severity::kFail : Severity::kWarn});
    }
  }
}

void odd_nic_count(const ClusterFacts& cluster, RuleHits& hits) {
  const auto usable = [](const NodeView& view) -> std::optional<int> {
    const auto count = std::ranges::count_if(
        view.node.rdma, [](const auto& one) { return one.accessible != false; });
    if (!view.node.host || (count == 0 && !view.node.rdma.empty())) return std::nullopt;
    return count;
  };
  std::map<size_t, Majority<int>> majorities;
  std::map<size_t, std::set<std::string>> names;
  for (const NodeView& view : cluster.nodes) {
    majorities[view.peer_group].add(usable(view));
    for (const RdmaDevice& device : view.node.rdma) names[view.peer_group].insert(device.name);
  }
  for (const NodeView& view : cluster.nodes) {
    const auto& majority = majorities[view.peer_group];
    if (!majority.is_below(usable(view))) continue;
    std::vector<std::string> missing;
    for (const std::string& name : names[view.peer_group]) {
      const RdmaDevice* device = view.rdma(name);
      if ((device == nullptr || device->accessible == false) &&
          cluster.carries_traffic(view, name)) {
        missing.push_back(name);
      }
    }
    // The kernel numbers devices in order, so the missing name need not be the missing card.
    Json evidence = majority.evidence(*usable(view));
    evidence["used_elsewhere_and_missing"] = missing;
    hits.push_back({on_node(view),
                    fmt::format("has {} usable RDMA devices, against {} nodes", *usable(view),
                                majority.describe()),
                    evidence, missing.empty() ? Severity::kWarn : Severity::kFail});
  }
}

void odd_link_rate(const ClusterFacts& cluster, RuleHits& hits) {
  find_odd_nics<double>(
      cluster, hits, "a link rate in Gb/s of",
      [](const Nic& nic) {
        return nic.rdma != nullptr ? nic.rdma->rate_gbit : nic.netdev->rate_gbit;
      },
      /*only_lower=*/true);
}

void odd_nic_pcie(const ClusterFacts& cluster, RuleHits& hits) {
  find_odd_nics<int>(
      cluster, hits, "a PCIe width of",
      [](const Nic& nic) {
        return nic.rdma != nullptr && nic.rdma->pcie ? nic.rdma->pcie->width : std::nullopt;
      },
      /*only_lower=*/true);
  find_odd_nics<int>(
      cluster, hits, "a PCIe generation of",
      [](const Nic& nic) {
        return nic.rdma != nullptr && nic.rdma->pcie ? nic.rdma->pcie->generation : std::nullopt;
      },
      /*only_lower=*/true);
}

// On InfiniBand the interface's MTU is IPoIB's, which RDMA does not use.
void odd_mtu(const ClusterFacts& cluster, RuleHits& hits) {
  find_odd_nics<int>(
      cluster, hits, "an MTU of",
      [](const Nic& nic) { return nic.rdma != nullptr ? roce_mtu(*nic.rdma) : nic.netdev->mtu; },
      /*only_lower=*/false);
}

void odd_firmware(const ClusterFacts& cluster, RuleHits& hits) {
  const std::vector<Nic> nics = nics_in_use(cluster);
  std::map<std::optional<std::string>, Majority<std::string>> boards;
  for (const Nic& nic : nics) {
    if (nic.rdma != nullptr) boards[nic.rdma->model].add(nic.rdma->firmware);
  }
  for (const Nic& nic : nics) {
    if (nic.rdma == nullptr || !boards[nic.rdma->model].differs(nic.rdma->firmware)) continue;
    const auto& majority = boards[nic.rdma->model];
    hits.push_back({on_nic(nic.view, nic.name),
                    fmt::format("has firmware {}, against {} like NICs", *nic.rdma->firmware,
                                majority.describe()),
                    majority.evidence(*nic.rdma->firmware)});
  }
}

// What rose among the named counters, over the NIC's ports.
Counters risen_on(const Nic& nic, std::initializer_list<const char*> names) {
  Counters risen;
  const auto add = [&](const std::optional<Counters>& counters) {
    if (!counters || counters->empty()) return;
    for (const char* name : names) {
      if (counters->contains(name)) risen[name] += counters->at(name);
    }
  };
  if (nic.netdev != nullptr) add(nic.netdev->errors_during_test);
  if (nic.rdma == nullptr) return risen;
  for (const RdmaPort& port : nic.rdma->ports) add(port.errors_during_test);
  return risen;
}

void link_flap(const ClusterFacts& cluster, RuleHits& hits) {
  for (const Nic& nic : nics_in_use(cluster)) {
    Counters risen = risen_on(nic, {"link_downed", "carrier_down_count"});
    const bool went_down =
        nic.rdma != nullptr && std::ranges::any_of(nic.rdma->ports, [](const auto& port) {
          return is_active(port) && port.state_after_test;
        });
    if (risen.empty() && !went_down) continue;
    hits.push_back({on_nic(nic.view, nic.name),
                    "lost its link during the test",
                    {{"errors_during_test", risen}, {"still_down", went_down}},
                    nic.gravity()});
  }
}

// Timeouts and retransmissions are left out: they also rise on the healthy partner of a bad NIC.
void nic_errors_rose(const ClusterFacts& cluster, RuleHits& hits) {
  for (const Nic& nic : nics_in_use(cluster)) {
    const Counters risen =
        risen_on(nic, {"link_error_recovery", "symbol_error", "port_rcv_errors",
                       "local_link_integrity_errors", "excessive_buffer_overrun_errors",
                       "rx_icrc_encapsulated", "rx_crc_errors"});
    if (risen.empty() || !risen_on(nic, {"link_downed", "carrier_down_count"}).empty()) continue;
    std::vector<std::string> parts;
    for (const auto& [name, rise] : risen) parts.push_back(fmt::format("{} +{}", name, rise));
    hits.push_back({on_nic(nic.view, nic.name),
                    "counted errors during the test: " + join(parts),
                    {{"errors_during_test", risen}}});
  }
}

// The node has as many working NICs and ranks as the others, but NCCL spread them over fewer.
void odd_nic_map(const ClusterFacts& cluster, RuleHits& hits) {
  const auto spread = [](const NodeView& view) -> std::optional<int> {
    const bool known =
        std::ranges::none_of(view.ranks, [](const Rank* rank) { return rank->nics.empty(); });
    return known && !view.ranks.empty() ? std::optional<int>(view.used_nics.size()) : std::nullopt;
  };
  const auto shape_of = [](const NodeView& view) {
    return std::tuple(view.peer_group, view.ranks.size(),
                      std::ranges::count_if(view.node.rdma, [](const auto& one) {
                        return one.accessible != false && is_active(one);
                      }));
  };
  std::map<decltype(shape_of(cluster.nodes[0])), Majority<int>> majorities;
  for (const NodeView& view : cluster.nodes) majorities[shape_of(view)].add(spread(view));
  for (const NodeView& view : cluster.nodes) {
    const auto& majority = majorities[shape_of(view)];
    if (view.node.rdma.empty() || view.took("NET/Socket") || !majority.is_below(spread(view)))
      continue;
    Json evidence = majority.evidence(*spread(view));
    for (const Rank* rank : view.ranks)
      evidence["nics_by_rank"][std::to_string(rank->rank)] = rank->nics;
    hits.push_back({on_node(view),
                    fmt::format("has GPUs that share a NIC: it used {}, against {} nodes",
                                *spread(view), majority.describe()),
                    evidence});
  }
}

constexpr Kinds kLinkSymptoms = kFailure | kSlowness;

constexpr auto kNicRules = std::to_array<Rule>({
    {{"port_down", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "A NIC that is used, or listed in `NCCL_IB_HCA`, has no active port, and most nodes' is up.",
      "Check the cable, the transceiver and the switch port. A port that stays in INIT lacks a "
      "subnet manager."},
     kLinkSymptoms,
     0,
     port_down},
    {{"odd_nic_count", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "Fewer usable RDMA devices. A failure if the others use the missing one.",
      "Compare lspci and ibv_devices with another node, and check what the device plugin gave the "
      "pod."},
     kLinkSymptoms,
     0,
     odd_nic_count},
    {{"link_flap", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "A link went down during the test.",
      "Reseat or replace the cable and the transceivers, and read the switch port's log."},
     kLinkSymptoms,
     kAnyBackend,
     link_flap},
    {{"odd_link_rate", Kind::kHardware, Severity::kFail, Remedy::kDrain, "A lower link rate.",
      "Reseat or replace the cable, and check the speed and width set on the switch port."},
     kSlowness,
     kAnyBackend,
     odd_link_rate},
    {{"odd_nic_pcie", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "A narrower or slower PCIe link.",
      "Reseat the NIC and its riser, then compare LnkSta with LnkCap in lspci -vv."},
     kSlowness,
     0,
     odd_nic_pcie},
    {{"nic_errors_rose", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "Physical-layer errors rose. Timeouts and retransmissions do not count: they rise on a bad "
      "NIC's partner too.",
      "Clean or replace the cable and the transceivers. mlxlink shows the bit error rate."},
     kLinkSymptoms,
     kAnyBackend,
     nic_errors_rose},
    {{"odd_mtu", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "An Ethernet MTU is not the others', or the two ends of a failed RoCE transfer differ.",
      "Set the same MTU on every node and switch port of the fabric."},
     kLinkSymptoms,
     kAnyBackend,
     odd_mtu},
    {{"odd_nic_map", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "With as many NICs up, the node's ranks used fewer.",
      "Compare nvidia-smi topo -m with another node. If a PCIe switch misreports the tree, update "
      "its firmware or set NCCL_TOPO_FILE."},
     kSlowness,
     0,
     odd_nic_map},
    {{"odd_firmware", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "Firmware differs among NICs of one board.", "Flash the firmware that the other NICs have."},
     kLinkSymptoms,
     kCoincidence,
     odd_firmware},
});

}  // namespace

std::span<const Rule> nic_rules() { return kNicRules; }

}  // namespace diag::rules
