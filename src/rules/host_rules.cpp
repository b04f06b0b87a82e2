// What the host or the container gives NCCL, and the path that NCCL then took.
#include <algorithm>

#include "base/text.hpp"
#include "report/settings.hpp"
#include "rules/majority.hpp"
#include "rules/rule.hpp"

namespace diag::rules {
namespace {

// Slower RDMA devices are often management ports that no one meant NCCL to use.
constexpr double kFabricGbit = 100;

double active_rdma_gbit(const NodeView& view, bool accessible) {
  double fastest = 0;
  for (const RdmaDevice& device : view.node.rdma) {
    if (is_active(device) && device.accessible.value_or(true) == accessible) {
      fastest = std::max(fastest, device.rate_gbit.value_or(1));
    }
  }
  return fastest;
}

bool needs_network(const ClusterFacts& cluster) { return cluster.multi_node || cluster.facts_only; }

bool chose_sockets(const NodeView& view) {
  return setting_against(view.node, NcclFeature::kRdma).has_value();
}

// Any Ethernet ConnectX is an RDMA device, whether or not RoCE was ever set up.
bool rdma_is_meant(const ClusterFacts& cluster, const NodeView& view) {
  const bool has_fabric = std::ranges::any_of(view.node.rdma, [](const RdmaDevice& device) {
    return std::ranges::any_of(device.ports, [](const RdmaPort& port) {
      return is_active(port) && port.link_layer != "Ethernet";
    });
  });
  return has_fabric || cluster.rdma_expected || cluster.uses_rdma;
}

Severity severity_of_sockets(const ClusterFacts& cluster, const NodeView& view, double rdma_gbit) {
  return rdma_gbit >= kFabricGbit && !chose_sockets(view) && rdma_is_meant(cluster, view)
             ? Severity::kFail
             : Severity::kWarn;
}

// ", under NAME=value", if any of them is set.
std::string under_settings(const NodeView& view, const std::vector<std::string>& names) {
  const auto settings = settings_among(view.node, names);
  return settings.empty() ? "" : ", under " + join(settings);
}

// From 2.24 on NCCL usually shares host memory without /dev/shm, so this alone is no failure.
void shm_too_small(const ClusterFacts& cluster, RuleHits& hits) {
  constexpr uint64_t kBytesPerRank = uint64_t{32} << 20;
  for (const NodeView& view : cluster.nodes) {
    const auto& free_bytes = view.host().shm_free_bytes;
    const size_t ranks = cluster.facts_only ? view.node.gpus.size() : view.ranks.size();
    if (!free_bytes || ranks < 2 || *free_bytes > ranks * kBytesPerRank) continue;
    hits.push_back(
        {on_node(view),
         fmt::format("has only {} free in /dev/shm for {} ranks", format_bytes(*free_bytes), ranks),
         {{"shm_free_bytes", *free_bytes}}});
  }
}

void memlock_too_small(const ClusterFacts& cluster, RuleHits& hits) {
  constexpr uint64_t kEnoughBytes = uint64_t{1} << 30;
  for (const NodeView& view : cluster.nodes) {
    const Host& host = view.host();
    if (!needs_network(cluster) || active_rdma_gbit(view, true) == 0 || chose_sockets(view) ||
        host.memlock_unlimited != false ||
        host.memlock_bytes.value_or(kEnoughBytes) >= kEnoughBytes) {
      continue;
    }
    hits.push_back({on_node(view),
                    fmt::format("lets a rank lock only {} of memory, which RDMA needs",
                                format_bytes(*host.memlock_bytes)),
                    {{"memlock_bytes", *host.memlock_bytes}}});
  }
}

// A pod that was given some devices and not the others is as it should be.
void rdma_inaccessible(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    const double gbit = active_rdma_gbit(view, false);
    const bool all_refused = gbit > 0 && active_rdma_gbit(view, true) == 0;
    const bool nccl_refused = std::ranges::any_of(view.ranks, [](const Rank* rank) {
      return std::ranges::any_of(
          rank->warnings, [](const auto& line) { return contains(line, "Unable to open device"); });
    });
    if (!all_refused && !(nccl_refused && view.node.rdma.empty())) continue;
    Severity severity = all_refused && needs_network(cluster) ? Severity::kWarn : Severity::kInfo;
    if (cluster.multi_node && view.took("NET/Socket")) {
      severity = severity_of_sockets(cluster, view, gbit);
    }
    std::vector<std::string> names;
    for (const RdmaDevice& device : view.node.rdma) names.push_back(device.name);
    hits.push_back({on_node(view),
                    "has RDMA devices that this process may not open",
                    {{"devices", names}, {"used_sockets", view.took("NET/Socket")}},
                    severity});
  }
}

void sockets_despite_rdma(const ClusterFacts& cluster, RuleHits& hits) {
  if (!cluster.multi_node || cluster.share_gpu) return;
  for (const NodeView& view : cluster.nodes) {
    const double gbit = active_rdma_gbit(view, true);
    if (gbit == 0 || !view.took("NET/Socket")) continue;
    Json evidence = {{"rdma_gbit", gbit}, {"interfaces", view.used_nics}};
    // NCCL falls back to sockets when any setting keeps its RDMA transport from starting.
    std::vector<std::string> names;
    for (const auto& [name, value] : view.node.settings) {
      if (name.starts_with("NCCL_IB_") || name == "NCCL_NET" || name == "NCCL_NET_PLUGIN") {
        names.push_back(name);
      }
    }
    for (const std::string& name : names) put_field(evidence, name.c_str(), view.setting(name));
    hits.push_back(
        {on_node(view),
         "sent its traffic over TCP sockets although it has RDMA" + under_settings(view, names),
         evidence, severity_of_sockets(cluster, view, gbit)});
  }
}

enum class NoGpudirect { kNoModule, kModuleUnseen, kOther };

NoGpudirect why_no_gpudirect(const NodeView& view) {
  const Host& host = view.host();
  if (!host.peer_memory || (host.dma_buf == true && view.setting("NCCL_DMABUF_ENABLE") != "0")) {
    return NoGpudirect::kOther;
  }
  if (host.peer_memory->empty()) return NoGpudirect::kNoModule;
  const bool only_new_name = *host.peer_memory == std::vector<std::string>{"nvidia_peermem"};
  return only_new_name && older_than(view.library_version(), "2.23.4") ? NoGpudirect::kModuleUnseen
                                                                       : NoGpudirect::kOther;
}

// NCCL leaves GPUDirect off by itself unless the GPU and the NIC are under one PCIe switch.
bool is_placed_for_gpudirect(const NodeView& view, const Rank& rank) {
  const Gpu* gpu = view.gpu(rank.device.pci);
  if (gpu == nullptr || contains(gpu->model.value_or(""), "GeForce")) return false;
  return (gpu->nic_distance == "PIX" || gpu->nic_distance == "PXB") &&
         std::ranges::all_of(rank.path->nics,
                             [&](const auto& nic) { return view.nearest_nics.contains(nic); });
}

template <NoGpudirect Why>
void gpudirect_off(const ClusterFacts& cluster, RuleHits& hits) {
  if (!cluster.multi_node) return;
  const auto went_through_host = [](const NodeView& view, const Rank& rank) {
    return rank.path && rank.path->gpudirect == false && !view.took("NET/Socket") &&
           active_rdma_gbit(view, true) > 0;
  };
  std::map<std::pair<size_t, std::optional<int>>, Majority<bool>> positions;
  for (const NodeView& view : cluster.nodes) {
    for (const Rank* rank : view.ranks) {
      if (rank->path) positions[{view.peer_group, rank->local_rank}].add(rank->path->gpudirect);
    }
  }
  for (const NodeView& view : cluster.nodes) {
    std::vector<int> ranks;
    bool expected = false;
    for (const Rank* rank : view.ranks) {
      if (!went_through_host(view, *rank)) continue;
      ranks.push_back(rank->rank);
      expected = expected || is_placed_for_gpudirect(view, *rank) ||
                 positions[{view.peer_group, rank->local_rank}].usual() == true ||
                 (Why != NoGpudirect::kOther && view.setting("NCCL_TOPO_FILE"));
    }
    if (ranks.empty() || why_no_gpudirect(view) != Why) continue;
    constexpr std::array kReasons{": it has neither nvidia-peermem nor DMA-BUF",
                                  ": NCCL before 2.23.4 does not see the loaded nvidia_peermem",
                                  ""};
    Json evidence = {{"ranks", ranks}};
    put_field(evidence, "peer_memory", view.host().peer_memory);
    put_field(evidence, "dma_buf", view.host().dma_buf);
    put_field(evidence, "library_version", view.library_version());
    put_field(evidence, "NCCL_NET_GDR_LEVEL", view.setting("NCCL_NET_GDR_LEVEL"));
    hits.push_back(
        {on_node(view),
         fmt::format("sent its traffic through host memory, without GPUDirect RDMA{}{}",
                     kReasons.at(static_cast<size_t>(Why)),
                     under_settings(view, {"NCCL_NET_GDR_LEVEL", "NCCL_NET_GDR_READ", "NCCL_IB_HCA",
                                           "NCCL_TOPO_FILE", "NCCL_PXN_DISABLE",
                                           "NCCL_NET_MERGE_LEVEL", "NCCL_NET_FORCE_MERGE"})),
         evidence, expected ? Severity::kWarn : Severity::kInfo});
  }
}

// NCCL fails to start where NVLink joins the nodes but the process has no channel.
void imex_missing(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    const auto clique = view.node.gpus.empty() ? std::nullopt : view.node.gpus[0].clique;
    const auto& channels = view.host().imex_channels;
    if (!clique || !channels || !channels->empty() ||
        setting_against(view.node, NcclFeature::kMultiNodeNvlink))
      continue;
    const bool needed =
        !view.ranks.empty() && !cluster.topology.node_of(view.ranks[0]->rank).nvlink_domain.empty();
    hits.push_back({on_node(view),
                    "is in a multi-node NVLink domain but has no IMEX channel",
                    {{"clique", *clique}},
                    needed ? Severity::kFail : Severity::kInfo});
  }
}

void gid_index_empty(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    const int index =
        parse_number<int>(view.setting("NCCL_IB_GID_INDEX").value_or("")).value_or(-1);
    if (index < 0) continue;
    for (const RdmaDevice& device : view.node.rdma) {
      if (device.accessible == false || !cluster.may_carry_traffic(view, device.name)) continue;
      for (const RdmaPort& port : device.ports) {
        if (!is_active(port) || port.link_layer != "Ethernet" || port.gids.empty() ||
            std::ranges::count(port.gids, index, &Gid::index) > 0) {
          continue;
        }
        hits.push_back({on_nic(view, device.name),
                        fmt::format("has no GID at NCCL_IB_GID_INDEX={}", index),
                        {{"gids", port.gids}}});
      }
    }
  }
}

void cpu_throttled(const ClusterFacts& cluster, RuleHits& hits) {
  constexpr double kOftenThrottled = 0.25;
  for (const NodeView& view : cluster.nodes) {
    const auto& quota = view.host().cpu_quota;
    if (!quota || quota->throttled_share_during_test < kOftenThrottled) continue;
    hits.push_back({on_node(view),
                    fmt::format("ran into its limit of {:g} CPUs in {:.0f}% of the test",
                                quota->cpus, *quota->throttled_share_during_test * 100),
                    {{"cpu_quota", *quota}}});
  }
}

constexpr auto kHostRules = std::to_array<Rule>({
    {{"imex_missing", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
      "Nodes share an NVLink domain, and the process has no IMEX channel.",
      "Give the job /dev/nvidia-caps-imex-channels/channel0 (on Kubernetes, through a "
      "ComputeDomain claim) and run nvidia-imex, or set NCCL_MNNVL_ENABLE=0."},
     kFailure,
     kShared,
     imex_missing},
    {{"rdma_inaccessible", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "The process may open none of the active RDMA devices. A failure where "
      "`sockets_despite_rdma` would be, and info on one node.",
      "Give the job the devices in /dev/infiniband: request the RDMA resource in the pod, or load "
      "ib_uverbs and check their permissions."},
     kSlowness,
     kShared,
     rdma_inaccessible},
    {{"sockets_despite_rdma", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
      "NCCL used TCP between nodes. A warning if a setting asked for it, the devices are under 100 "
      "Gb/s, or they are Ethernet and neither the machine type nor another node shows that RDMA "
      "was meant.",
      "Install libibverbs and the NIC's provider or network plugin in the image, and check "
      "NCCL_IB_HCA, NCCL_IB_DISABLE and NCCL_NET."},
     kSlowness,
     kShared,
     sockets_despite_rdma},
    {{"peermem_missing", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "No GPUDirect RDMA, and neither a peer-memory module nor DMA-BUF.",
      "Run modprobe nvidia_peermem and load it at boot, or use NVIDIA's open kernel modules for "
      "DMA-BUF."},
     kSlowness,
     kShared,
     gpudirect_off<NoGpudirect::kNoModule>},
    {{"peermem_unseen", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "The module is loaded under a name that NCCL before 2.23.4 does not look for.",
      "Upgrade NCCL to 2.23.4 or later."},
     kSlowness,
     kShared,
     gpudirect_off<NoGpudirect::kModuleUnseen>},
    {{"gpudirect_off", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "No GPUDirect RDMA for another reason. This and the two `peermem` findings are notes where "
      "the GPU is too far from its NIC to use it.",
      "Check NCCL_NET_GDR_LEVEL and the GPU's distance to its NIC. A virtual machine may need its "
      "vendor's NCCL_TOPO_FILE."},
     kSlowness,
     kShared,
     gpudirect_off<NoGpudirect::kOther>},
    {{"gid_index_empty", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "`NCCL_IB_GID_INDEX` names an empty slot.",
      "Unset NCCL_IB_GID_INDEX, so that NCCL 2.21 or later chooses. Indices differ between a host "
      "and its pods."},
     kFailure,
     kShared,
     gid_index_empty},
    {{"shm_too_small", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "At most 32 MiB of `/dev/shm` is free for each rank, or NCCL ran out.",
      "Mount a larger /dev/shm: an emptyDir with medium Memory on Kubernetes, or --shm-size with "
      "Docker."},
     0,
     kShared,
     shm_too_small},
    {{"memlock_too_small", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "Under 1 GiB may be locked although RDMA is needed, or a registration failed.",
      "Make the locked-memory limit unlimited for the ranks themselves (ulimit -l under mpirun or "
      "srun), or give the container IPC_LOCK."},
     0,
     kShared,
     memlock_too_small},
    {{"cpu_throttled", Kind::kConfig, Severity::kInfo, Remedy::kFixConfig,
      "The cgroup hit its CPU limit in a quarter of the test. Slowness there becomes `config`.",
      "Raise or remove the job's CPU limit, and run again before judging the hardware."},
     kSlowness,
     kAnyBackend | kShared | kNotTheHardware,
     cpu_throttled},
});

}  // namespace

std::span<const Rule> host_rules() { return kHostRules; }

}  // namespace diag::rules
