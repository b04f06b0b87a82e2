// GPUs, NVLink and the NVSwitch fabric.
#include <algorithm>

#include "base/text.hpp"
#include "rules/majority.hpp"
#include "rules/rule.hpp"

namespace diag::rules {
namespace {

using GpuCheck = std::optional<RuleHit> (*)(const NodeView&, const Gpu&);

template <GpuCheck Check>
void each_gpu(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    for (const Gpu& gpu : view.node.gpus) {
      if (auto hit = Check(view, gpu)) {
        hit->where = on_gpu(view, gpu);
        hits.push_back(std::move(*hit));
      }
    }
  }
}

// Finds the GPUs that have less of something than most of their model on like nodes. A shortfall
// that the same slot has on most nodes is how the machine is built, and so is one that `by_design`
// accepts when there are too few nodes to tell.
void find_short_gpus(const ClusterFacts& cluster, RuleHits& hits, const char* what,
                     std::optional<int> (*amount)(const Gpu&),
                     bool (*by_design)(const NodeView&, const Gpu&),
                     std::optional<Severity> severity = std::nullopt) {
  std::map<std::pair<size_t, std::string_view>, Majority<int>> models, slots;
  const auto model_of = [](const Gpu& gpu) {
    return gpu.model ? std::string_view(*gpu.model) : "";
  };
  for (const NodeView& view : cluster.nodes) {
    for (const Gpu& gpu : view.node.gpus) {
      models[{view.peer_group, model_of(gpu)}].add(amount(gpu));
      slots[{view.peer_group, gpu.pci}].add(amount(gpu));
    }
  }
  for (const NodeView& view : cluster.nodes) {
    for (const Gpu& gpu : view.node.gpus) {
      const auto value = amount(gpu);
      const auto& slot = slots[{view.peer_group, gpu.pci}];
      const auto& majority = slot.usual() ? slot : models[{view.peer_group, model_of(gpu)}];
      if (!majority.is_below(value)) continue;
      if (!slot.usual() &&
          (by_design(view, gpu) || (slot.voters() > 1 && slot.votes(*value) == slot.voters()))) {
        continue;
      }
      Json evidence = majority.evidence(*value);
      evidence["fact"] = what;
      hits.push_back(
          {on_gpu(view, gpu),
           fmt::format("has {} {}, against {} like GPUs", what, *value, majority.describe()),
           evidence, severity});
    }
  }
}

void gpu_lost(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    for (const Gpu& gpu : view.node.gpus) {
      if (!gpu.fault) continue;
      hits.push_back({on_gpu(view, gpu), "has failed: " + *gpu.fault, {{"error", *gpu.fault}}});
    }
    for (const auto& [fact, reason] : view.node.unknown) {
      if (!fact.starts_with("gpu ") || reason.code == Unknown::Code::kNvmlTimeout) continue;
      // A GPU that fell off the bus can give "Unknown Error" too, but so can other things.
      const bool sure = reason.code == Unknown::Code::kGpuLost;
      hits.push_back({on_node(view),
                      fmt::format("cannot reach its {} ({})", fact, reason.text),
                      {{"error", reason.text}},
                      sure ? Severity::kFail : Severity::kWarn});
    }
  }
}

// One that NVML counts but could not open, which other rules report.
bool lacks_a_gpu(const NodeView& view) {
  return std::ranges::any_of(view.node.unknown,
                             [](const auto& one) { return one.first.starts_with("gpu "); });
}

// A job may be given fewer GPUs than a node has, so only one missing from the bus is a fault.
void odd_gpu_count(const ClusterFacts& cluster, RuleHits& hits) {
  const auto visible = [](const NodeView& view) {
    return view.node.host ? std::optional<int>(view.node.gpus.size()) : std::nullopt;
  };
  std::map<size_t, Majority<int>> on_bus, given;
  for (const NodeView& view : cluster.nodes) {
    on_bus[view.peer_group].add(view.host().pci_gpus);
    given[view.peer_group].add(visible(view));
  }
  for (const NodeView& view : cluster.nodes) {
    const auto count = view.host().pci_gpus;
    if (const auto& bus = on_bus[view.peer_group]; bus.is_below(count)) {
      hits.push_back(
          {on_node(view),
           fmt::format("has {} GPUs on its PCI bus, against {} nodes", *count, bus.describe()),
           bus.evidence(*count)});
    } else if (const auto& job = given[view.peer_group];
               job.is_below(visible(view)) && !lacks_a_gpu(view)) {
      hits.push_back({on_node(view),
                      fmt::format("shows {} GPUs to this job, against {} nodes", *visible(view),
                                  job.describe()),
                      job.evidence(*visible(view)), Severity::kWarn});
    }
  }
}

std::optional<RuleHit> fabric_not_ready(const NodeView& view, const Gpu& gpu) {
  if (!gpu.fabric) return std::nullopt;
  const Fabric& fabric = *gpu.fabric;
  const bool waiting = fabric.state == "not_started" || fabric.state == "in_progress";
  if (!waiting && fabric.status.value_or("success") == "success") return std::nullopt;
  return RuleHit{.text = fmt::format("has not joined the NVLink fabric ({})",
                                     waiting ? fabric.state : *fabric.status),
                 .evidence = {{"fabric", fabric}},
                 // A virtual machine with one GPU of a larger board may do without the fabric.
                 .severity = view.host().pci_gpus == 1 ? Severity::kWarn : Severity::kFail};
}

std::optional<RuleHit> fabric_degraded(const NodeView&, const Gpu& gpu) {
  if (!gpu.fabric || gpu.fabric->faults.empty()) return std::nullopt;
  return RuleHit{.text = "reports an unhealthy NVLink fabric: " + join(gpu.fabric->faults),
                 .evidence = {{"fabric", *gpu.fabric}}};
}

void odd_nvlinks(const ClusterFacts& cluster, RuleHits& hits) {
  find_short_gpus(
      cluster, hits, "an active NVLink count of",
      [](const Gpu& gpu) {
        return gpu.nvlinks && gpu.nvlinks->unread.empty() ? std::optional(gpu.nvlinks->active)
                                                          : std::nullopt;
      },
      // PCIe cards are often bridged in some pairs only.
      [](const NodeView& view, const Gpu& gpu) {
        return gpu.nvlinks->active == 0 &&
               std::ranges::none_of(view.node.gpus, [](const Gpu& other) {
                 return other.nvlinks && other.nvlinks->to_switch > 0;
               });
      });
  for (RuleHit& hit : hits) {
    hit.evidence["down"] = cluster.find(hit.where.node)->gpu(hit.where.gpu)->nvlinks->down;
  }
}

// Bridged cards leave links unused, and so do the A800 and the H800, which have eight.
std::optional<RuleHit> switch_links_down(const NodeView&, const Gpu& gpu) {
  if (!gpu.nvlinks || gpu.nvlinks->to_switch.value_or(0) == 0 || gpu.nvlinks->down.empty() ||
      (contains(gpu.model.value_or(""), "800") && gpu.nvlinks->active == 8)) {
    return std::nullopt;
  }
  return RuleHit{.text = fmt::format("has NVLink {} down, on a system of NVSwitches",
                                     fmt::join(gpu.nvlinks->down, ", ")),
                 .evidence = {{"nvlinks", *gpu.nvlinks}}};
}

// A dead NVSwitch takes the same links from every GPU, so none of them is odd.
void nvlinks_down(const ClusterFacts& cluster, RuleHits& hits) {
  RuleHits odd;
  odd_nvlinks(cluster, odd);
  each_gpu<switch_links_down>(cluster, hits);
  std::erase_if(hits, [&](const RuleHit& one) {
    return std::ranges::count(odd, one.where, &RuleHit::where) > 0;
  });
}

std::optional<RuleHit> nvlink_lost(const NodeView&, const Gpu& gpu) {
  if (!gpu.nvlinks || gpu.nvlinks->lost_during_test.empty()) return std::nullopt;
  return RuleHit{.text = fmt::format("lost NVLink {} during the test",
                                     fmt::join(gpu.nvlinks->lost_during_test, ", ")),
                 .evidence = {{"nvlinks", *gpu.nvlinks}}};
}

// An idle link narrows and slows down, so only what was seen under load counts.
const PcieLink& loaded_link(const Gpu& gpu) {
  static const PcieLink unknown;
  return gpu.under_load && gpu.under_load->pcie ? *gpu.under_load->pcie : unknown;
}

void odd_gpu_pcie(const ClusterFacts& cluster, RuleHits& hits) {
  find_short_gpus(
      cluster, hits, "a PCIe width under load of",
      [](const Gpu& gpu) { return loaded_link(gpu).width; },
      [](const NodeView&, const Gpu& gpu) {
        return loaded_link(gpu).width >= loaded_link(gpu).max_width;
      });
  // NVLink traffic may leave the PCIe link asleep, so a low generation is less sure.
  find_short_gpus(
      cluster, hits, "a PCIe generation under load of",
      [](const Gpu& gpu) {
        const auto generation = loaded_link(gpu).generation;
        return generation > 1 ? generation : std::nullopt;
      },
      [](const NodeView&, const Gpu& gpu) {
        return loaded_link(gpu).generation >= loaded_link(gpu).max_generation;
      },
      Severity::kWarn);
}

// A few retries and corrected errors are part of a healthy link's life.
std::optional<RuleHit> gpu_errors_rose(const NodeView&, const Gpu& gpu) {
  if (!gpu.errors_during_test) return std::nullopt;
  constexpr uint64_t kManyRetries = 100;
  std::vector<std::string> risen;
  bool fatal = false;
  for (const auto& [name, rise] : *gpu.errors_during_test) {
    const bool grave = name == "ecc_uncorrected" || name == "nvlink_failed_recoveries";
    if (!grave && name != "nvlink_recoveries" && rise < kManyRetries) continue;
    risen.push_back(fmt::format("{} +{}", name, rise));
    fatal = fatal || grave;
  }
  if (risen.empty()) return std::nullopt;
  return RuleHit{.text = "counted errors during the test: " + join(risen),
                 .evidence = {{"errors_during_test", *gpu.errors_during_test}},
                 .severity = fatal ? Severity::kFail : Severity::kWarn};
}

std::optional<RuleHit> row_remap(const NodeView&, const Gpu& gpu) {
  if (!gpu.memory || (gpu.memory->remap_failed != true && gpu.memory->remap_pending != true)) {
    return std::nullopt;
  }
  const bool failed = gpu.memory->remap_failed == true;
  return RuleHit{.text = failed ? "could not remap a bad memory row"
                                : "has a bad memory row that waits to be remapped",
                 .evidence = {{"memory", *gpu.memory}},
                 .severity = failed ? Severity::kFail : Severity::kWarn};
}

// A power cap and set clocks are the operator's choice.
std::optional<RuleHit> gpu_throttled(const NodeView&, const Gpu& gpu) {
  if (!gpu.under_load || !gpu.under_load->throttle) return std::nullopt;
  auto reasons = *gpu.under_load->throttle;
  std::erase_if(reasons,
                [](const auto& one) { return one == "power_cap" || one == "application_clocks"; });
  if (reasons.empty()) return std::nullopt;
  return RuleHit{.text = "slowed its clocks under load: " + join(reasons),
                 .evidence = {{"throttle", reasons}}};
}

// Another process is not enough: a network plugin's sidecar holds an idle context on every GPU.
// Nor is it needed, since a container may not be shown the processes of others.
std::optional<RuleHit> gpu_busy(const NodeView& view, const Gpu& gpu) {
  if (gpu.utilization_percent < (gpu.processes > 1 ? 20 : 60) || view.ranks_on(gpu) != 1) {
    return std::nullopt;
  }
  Json evidence = {{"utilization_percent", *gpu.utilization_percent}};
  put_field(evidence, "processes", gpu.processes);
  return RuleHit{.text = fmt::format("was {}% busy with other work before the test began",
                                     *gpu.utilization_percent),
                 .evidence = evidence};
}

void nvml_hang(const ClusterFacts& cluster, RuleHits& hits) {
  const auto look = [&](const Suspect& where, const Reasons& unknown) {
    std::vector<std::string> late;
    for (const auto& [fact, reason] : unknown) {
      if (reason.code == Unknown::Code::kNvmlTimeout && !fact.ends_with(kAfterTheTest))
        late.push_back(fact);
    }
    if (late.empty()) return;
    hits.push_back(
        {where, "gave no timely answer to NVML about: " + join(late), {{"facts", late}}});
  };
  for (const NodeView& view : cluster.nodes) {
    look(on_node(view), view.node.unknown);
    for (const Gpu& gpu : view.node.gpus) look(on_gpu(view, gpu), gpu.unknown);
  }
}

void facts_lost(const ClusterFacts& cluster, RuleHits& hits) {
  const auto look = [&](const Suspect& where, const Reasons& unknown) {
    for (const auto& [fact, reason] : unknown) {
      if (!fact.ends_with(kAfterTheTest)) continue;
      hits.push_back({where,
                      fmt::format("could not be read again ({}: {})", fact, reason.text),
                      {{"fact", fact}, {"reason", reason.text}}});
      return true;
    }
    return false;
  };
  for (const NodeView& view : cluster.nodes) {
    if (look(on_node(view), view.node.unknown)) continue;
    for (const Gpu& gpu : view.node.gpus) {
      if (!gpu.fault) look(on_gpu(view, gpu), gpu.unknown);
    }
    for (const RdmaDevice& device : view.node.rdma) look(on_nic(view, device.name), device.unknown);
  }
}

void gpu_health_unread(const ClusterFacts& cluster, RuleHits& hits) {
  for (const NodeView& view : cluster.nodes) {
    const auto reason = view.node.unknown.find("nvml");
    if (reason == view.node.unknown.end() || view.node.gpus.empty() ||
        !view.node.gpus[0].unknown.contains("health"))
      continue;
    hits.push_back({on_node(view),
                    "has GPUs whose links and health were not read",
                    {{"error", reason->second.text}}});
  }
}

constexpr Kinds kAnySymptom = kFailure | kSlowness | kWrongData;

constexpr auto kGpuRules = std::to_array<Rule>({
    {{"gpu_lost", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "NVML says that a GPU is lost or needs a reset. A warning if it cannot open one for another "
      "reason.",
      "Drain the node, read the Xid lines in its kernel log, and reset the GPU or reboot. Replace "
      "it if this comes back."},
     kAnySymptom,
     kBlocksTraffic,
     gpu_lost},
    {{"odd_gpu_count", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "Fewer GPUs on the PCI bus. A warning if only fewer were given to the job.",
      "Compare lspci and nvidia-smi on the node. A GPU missing from the bus needs a power cycle or "
      "a repair."},
     kFailure,
     kCoincidence,
     odd_gpu_count},
    {{"fabric_not_ready", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
      "A GPU has not joined its NVLink fabric, or CUDA gave error 802. A warning on a machine with "
      "one GPU.",
      "Enable and start nvidia-fabricmanager in the driver's version, or on a multi-node NVLink "
      "system check the NVLink switch trays."},
     kFailure,
     kShared | kBlocksTraffic,
     each_gpu<fabric_not_ready>},
    {{"fabric_degraded", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "The fabric's health mask reports a fault.",
      "Read the fabric manager's log, and check the NVLink switches and their cables."},
     kAnySymptom,
     0,
     each_gpu<fabric_degraded>},
    {{"odd_nvlinks", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "Fewer active NVLinks than like GPUs.",
      "Drain the node and check nvidia-smi nvlink -s. Reset the GPU, and reseat it or its NVLink "
      "bridge if links stay down."},
     kAnySymptom,
     0,
     odd_nvlinks},
    {{"nvlinks_down", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "Links are down on an NVSwitch system, and like GPUs have no more.",
      "Read the fabric manager's log, and the SXid lines in the kernel log. The same links down on "
      "every GPU point to one NVSwitch."},
     kSlowness,
     kShared | kCoincidence,
     nvlinks_down},
    {{"nvlink_lost", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "An NVLink went down during the test.",
      "Drain the node, and read the Xid and SXid lines in its kernel log."},
     kAnySymptom,
     0,
     each_gpu<nvlink_lost>},
    {{"odd_gpu_pcie", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "A narrower PCIe link under load. A warning for a lower generation, and silent for "
      "generation 1, which is idle.",
      "Reseat the GPU and its riser, then compare LnkSta with LnkCap in lspci -vv."},
     kSlowness,
     0,
     odd_gpu_pcie},
    {{"gpu_errors_rose", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "An NVLink recovery, or 100 or more retries or corrected errors. A failure for an "
      "uncorrected ECC error or a failed recovery.",
      "Read the Xid lines in the node's kernel log, and run dcgmi diag on the GPU."},
     kAnySymptom,
     0,
     each_gpu<gpu_errors_rose>},
    {{"row_remap", Kind::kHardware, Severity::kWarn, Remedy::kReset,
      "A row remap is pending. A failure if one failed.",
      "Reset the GPU to apply a pending remap. Replace a GPU whose remap failed."},
     kWrongData | kFailure,
     kCoincidence,
     each_gpu<row_remap>},
    {{"gpu_throttled", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "A thermal or hardware slowdown under load. A power cap is none.",
      "Check the node's cooling and power supplies."},
     kSlowness,
     0,
     each_gpu<gpu_throttled>},
    {{"gpu_busy", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
      "A rank's GPU was 60% busy before the test, or 20% with a second process. Slowness there "
      "becomes `config`.",
      "Stop the other work on the GPU, and run again before judging the hardware."},
     kSlowness,
     kShared | kNotTheHardware,
     each_gpu<gpu_busy>},
    {{"nvml_hang", Kind::kHardware, Severity::kWarn, Remedy::kReset,
      "An NVML call missed its deadline.",
      "See whether nvidia-smi hangs too, and read the kernel log. Slow NVLink queries can mean a "
      "badly seated bridge, and a slow start that persistence mode is off."},
     kFailure,
     kCoincidence,
     nvml_hang},
    {{"facts_lost", Kind::kHardware, Severity::kWarn, Remedy::kRerun,
      "A fact that was read before the test could not be read after it.",
      "Errors that arose during the test could not be seen. Check that nvidia-smi answers, read "
      "the kernel log, and run again."},
     kFailure,
     kCoincidence,
     facts_lost},
    {{"gpu_health_unread", Kind::kConfig, Severity::kInfo, Remedy::kFixConfig,
      "GPUs are on the bus, but NVML could not be used.",
      "On NVIDIA GPUs, give the container libnvidia-ml.so.1 (driver capability utility). On "
      "others, use the vendor's own tool."},
     0,
     kShared,
     gpu_health_unread},
});

}  // namespace

std::span<const Rule> gpu_rules() { return kGpuRules; }

}  // namespace diag::rules
