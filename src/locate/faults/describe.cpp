#include <cmath>

#include "base/text.hpp"
#include "locate/faults/fault.hpp"

namespace diag::locate {
namespace {

std::string subject_of(const Fault& fault) {
  const Suspect first = fault.suspects.empty() ? Suspect{} : fault.suspects.front();
  const std::string rank = first.rank ? fmt::format(" (rank {})", *first.rank) : "";
  switch (fault.scope) {
    case Scope::kRank:
      return fmt::format("Rank {} on {}{}", first.rank.value_or(0), first.node,
                         first.gpu ? fmt::format(" (GPU {})", *first.gpu) : "");
    case Scope::kGpu:
      return fmt::format("{} on {}{}", first.gpu ? "GPU " + *first.gpu : "The GPU", first.node,
                         rank);
    case Scope::kNic:
      return fmt::format("{} on {}{}", first.nic ? "NIC " + *first.nic : "The NIC", first.node,
                         rank);
    case Scope::kNode:
      return "Node " + first.node;
    case Scope::kPath:
      return fmt::format("The path from {} to {}", label_of(first),
                         label_of(fault.suspects.back()));
    case Scope::kBoundary:
      return fmt::format("Traffic between {} nodes ({}) and {} others ({}){}",
                         fault.groups[0].size(), join_some(fault.groups[0], 4),
                         fault.groups[1].size(), join_some(fault.groups[1], 4),
                         fault.where.empty() ? "" : " on " + fault.where);
    case Scope::kRail:
    case Scope::kCluster:
      break;
  }
  return "Traffic " + fault.where;
}

std::string predicate_of(const Fault& fault) {
  const FaultMetrics& metrics = fault.metrics;
  const std::string in_probe =
      fault.probe == "link" || fault.probe.empty() ? "" : " in " + fault.probe;
  switch (fault.mode) {
    case FaultMode::kUnreachable:
      return fault.suspects.size() == 1 ? "cannot exchange data" + in_probe : "fails" + in_probe;
    case FaultMode::kCorruption:
      return "delivers wrong data" + in_probe;
    case FaultMode::kLatency:
      return fmt::format("has a latency of {:.3g} us, {:.1f} times the usual", metrics.reached,
                         1 / metrics.ratio);
    case FaultMode::kSlow:
      break;
  }
  const bool between = fault.suspects.size() != 1;
  std::string way;
  if (metrics.direction == Direction::kSend) way = between ? " that way only" : " when sending";
  if (metrics.direction == Direction::kReceive)
    way = between ? " on the way back" : " when receiving";
  return fmt::format("reaches {:.0f}% of the healthy rate{}{} ({:.3g} of {:.3g} GB/s)",
                     100 * metrics.ratio, in_probe, way, metrics.reached,
                     metrics.reached / metrics.ratio);
}

std::string action_of(const Fault& fault) {
  const std::string node = fault.suspects.empty() ? "" : fault.suspects.front().node;
  const std::string first = fault.severity == Severity::kFail
                                ? fmt::format("Drain {}. ", node)
                                : fmt::format("Keep an eye on {}. ", node);
  if (fault.mode == FaultMode::kCorruption) {
    if (fault.suspects.empty()) {
      return "Do not train here. A fault this wide is usually software: try another version of the "
             "library, its network plugin or the driver.";
    }
    if (fault.scope == Scope::kPath) {
      return "Do not train on these two nodes. Run again with more nodes or a longer --duration to "
             "tell them apart, and check their ECC and PCIe error counts.";
    }
    return first + "Check its ECC, Xid and PCIe errors, and distrust results computed on it.";
  }
  switch (fault.scope) {
    case Scope::kRank:
    case Scope::kGpu:
      return first + "Check the GPU's NVLinks, PCIe link, clocks and Xid errors.";
    case Scope::kNic:
      return first + "Check the NIC's cable, transceiver, switch port and PCIe link" +
             (fault.suspects.front().gpu ? ", and the PCIe link of its GPU." : ".");
    case Scope::kNode:
      return first +
             (fault.probe == "all_reduce"
                  ? "Check its NVLinks, the fabric manager and peer access between its GPUs."
                  : "Check what its NICs share: the switch, PCIe and IOMMU settings, "
                    "firmware and other load on the node.");
    case Scope::kPath:
      return "Check the switch ports and routes between the two ends, and keep them out of one job "
             "until then.";
    case Scope::kBoundary:
      return "Check the links and routes between the two groups' switches. Until then, keep each "
             "job inside one group.";
    case Scope::kRail:
      return "Check this rail's switches, and the settings that its NICs have in common.";
    case Scope::kCluster:
      break;
  }
  return "Check the fabric's switches and routes, and the network settings of the job.";
}

}  // namespace

double rounded_ratio(double ratio) { return std::round(ratio * 1000) / 1000; }

std::string label_of(const Suspect& suspect) {
  if (suspect.nic) return fmt::format("{} {}", suspect.node, *suspect.nic);
  return suspect.rank ? fmt::format("{} rank {}", suspect.node, *suspect.rank) : suspect.node;
}

Finding describe(const Fault& fault) {
  constexpr std::array kKinds = {Kind::kUnreachable, Kind::kCorruption, Kind::kSlow, Kind::kSlow};
  const FaultMetrics& metrics = fault.metrics;
  Finding finding{.id = fmt::format("{}_{}", name_of(fault.mode), name_of(fault.scope)),
                  .kind = kKinds[static_cast<size_t>(fault.mode)],
                  .severity = fault.severity,
                  .scope = fault.scope,
                  .suspects = fault.suspects,
                  .summary = fmt::format("{} {}.", subject_of(fault), predicate_of(fault)),
                  .action = action_of(fault)};
  if (!fault.note.empty()) finding.summary += " " + fault.note;
  if (!fault.groups.empty()) finding.groups = fault.groups;
  if (!fault.suspects.empty()) finding.direction = metrics.direction;
  if (!fault.probe.empty()) finding.evidence["probe"] = fault.probe;
  if (!is_hard(fault.mode)) {
    const bool slow = fault.mode == FaultMode::kSlow;
    finding.evidence["share"] = rounded_ratio(metrics.ratio);
    finding.evidence[slow ? "busbw" : "latency_us"] = metrics.reached;
    finding.evidence[slow ? "reference_busbw" : "reference_latency_us"] =
        slow ? metrics.reached / metrics.ratio : metrics.reached * metrics.ratio;
    finding.evidence["quiet_readings"] = metrics.isolated_readings;
  }
  finding.evidence["readings"] = metrics.readings;
  finding.evidence.update(fault.evidence);
  return finding;
}

}  // namespace diag::locate
