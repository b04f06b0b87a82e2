#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kLinksFindings = std::to_array<FindingType>({
    {"slow_nic latency_nic unreachable_nic", Kind::kSlow, Severity::kFail, Remedy::kDrain,
     "One NIC is bad with several sound partners. Its GPU is named too, unless a probe cleared it.",
     "Check the NIC's cable, transceiver, switch port and PCIe link."},
    {"slow_gpu latency_gpu unreachable_gpu", Kind::kSlow, Severity::kFail, Remedy::kDrain,
     "One GPU is bad with the others of its node or NVLink domain, or its NICs are fine without "
     "it.",
     "Check the GPU's NVLinks, PCIe link, clocks and Xid errors."},
    {"slow_node latency_node unreachable_node", Kind::kSlow, Severity::kFail, Remedy::kDrain,
     "Three quarters of its NICs are bad, or two show a small loss, or its own all_reduce is, or "
     "it is bad in alltoall or imported runs with several partners.",
     "Check what its NICs share: the switch, PCIe and IOMMU settings, firmware and other load on "
     "the node."},
    {"slow_path latency_path unreachable_path", Kind::kSlow, Severity::kFail, Remedy::kFixFabric,
     "One pair stays bad. `ends_cleared` is false if there was no other partner to tell the ends "
     "apart. An imported run that stops with no error has kind `hang`.",
     "Check the switch ports and routes between the two ends, and keep them out of one job until "
     "then."},
    {"slow_boundary latency_boundary unreachable_boundary", Kind::kSlow, Severity::kFail,
     Remedy::kFixFabric,
     "Two `groups` are each fine inside and bad with each other, even one pair at a time.",
     "Check the links and routes between the two groups' switches. Until then, keep each job "
     "inside one group."},
    {"slow_rail latency_rail unreachable_rail", Kind::kSlow, Severity::kFail, Remedy::kFixFabric,
     "No pair on one rail is fine, while other rails are.",
     "Check this rail's switches, and the settings that its NICs have in common."},
    {"slow_cluster latency_cluster unreachable_cluster", Kind::kSlow, Severity::kFail,
     Remedy::kFixFabric,
     "Every rail is bad, or a whole NVLink domain, or many pairs that no boundary parts. The last "
     "only warns at 75% of the healthy rate or more.",
     "Check the fabric's switches and routes, and the network settings of the job."},
    {"lossy_nic lossy_gpu lossy_node", Kind::kSlow, Severity::kFail, Remedy::kDrain,
     "Over TCP, a NIC or all of a node's have 1% of their packets sent again, with several sound "
     "partners. A warning from 0.4%.",
     "Check the NIC's cable, transceiver and switch port, and their error counters."},
    {"lossy_path lossy_boundary lossy_rail lossy_cluster", Kind::kSlow, Severity::kFail,
     Remedy::kFixFabric, "The same on one path, between two groups, or on a whole rail.",
     "Check the error and discard counters of the switches on the way."},
    {"corruption_rank", Kind::kCorruption, Severity::kFail, Remedy::kDrain,
     "Wrong data follows one rank.",
     "Check its ECC, Xid and PCIe errors, and distrust results computed on it."},
    {"corruption_node", Kind::kCorruption, Severity::kFail, Remedy::kDrain,
     "Wrong data follows one node, and no rank was singled out. Seen once, its remedy is `rerun`.",
     "Check its ECC, Xid and PCIe errors, and distrust results computed on it."},
    {"corruption_path", Kind::kCorruption, Severity::kFail, Remedy::kRerun,
     "Wrong data between two ends that could not be told apart.",
     "Do not train on these two nodes. Run again with more nodes or a longer --duration to tell "
     "them apart, and check their ECC and PCIe error counts."},
    {"corruption_cluster", Kind::kCorruption, Severity::kFail, Remedy::kFixConfig,
     "Wrong data on most nodes, or in a collective over more than two.",
     "Do not train here. A fault this wide is usually software: try another version of the "
     "library, its network plugin or the driver."},
    {"below_floor", Kind::kSlow, Severity::kFail, Remedy::kFixConfig,
     "Even the good links miss the stated floor, also one pair at a time.",
     "No one node is at fault. Check what all share: GPUDirect RDMA, ACS and IOMMU settings, the "
     "network plugin, the MTU and the fabric's flow control."},
    {"below_expected", Kind::kSlow, Severity::kWarn, Remedy::kFixConfig,
     "The good links reach under 75% of what their ports and PCIe links should give, or a NIC with "
     "no like peer falls short of its own. A failure "
     "below 70%.",
     "No one node is at fault. Check what all share: GPUDirect RDMA, ACS and IOMMU settings, the "
     "network plugin, the MTU and the fabric's flow control."},
    {"nvlink_below_expected", Kind::kSlow, Severity::kWarn, Remedy::kFixConfig,
     "An all_reduce inside nodes or domains reaches under 75% of what NVLink should give. A "
     "failure below 70%.",
     "Check that NCCL uses NVLink: peer access, the fabric manager or IMEX, and settings such as "
     "NCCL_P2P_DISABLE."},
    {"congestion", Kind::kSlow, Severity::kWarn, Remedy::kFixFabric,
     "Pairs are slow together, twice, and fine alone.",
     "No node is at fault. If the fabric is not oversubscribed by design, check its uplinks, its "
     "routing and other jobs' traffic."},
    {"dip", Kind::kSlow, Severity::kInfo, Remedy::kNone,
     "A reading was low, and fine when retested.",
     "None, unless the same ends dip again. Run with --duration to see."},
    {"intermittent_nic intermittent_gpu intermittent_node", Kind::kSlow, Severity::kWarn,
     Remedy::kDrain,
     "A part is low now and then, with three partners, and far more often than the others. A "
     "failure if that costs 15% of its rate.",
     "Check its port for link flaps and symbol errors, and reseat its cable."},
    {"slow_world", Kind::kSlow, Severity::kWarn, Remedy::kRerun,
     "An all_reduce over all nodes reaches under 60% of what the pairs predict, and bisection "
     "found "
     "no path. A failure below 40%.",
     "`--level full` tests every pair of nodes. If they pass, look at the NCCL settings and at "
     "other jobs' traffic."},
    {"noisy_readings", Kind::kSlow, Severity::kWarn, Remedy::kRerun,
     "Even after more and longer probes, a failing loss could hide in the readings. On GPUs the "
     "verdict is `incomplete`.",
     "Stop other work on these nodes and their network, and run again."},
    {"unreachable_once", Kind::kUnreachable, Severity::kFail, Remedy::kRerun,
     "A probe failed, and the failure was not seen again.",
     "Look for link flaps on these ends, and run with --duration to catch it again."},
    {"slow_unconfirmed", Kind::kSlow, Severity::kWarn, Remedy::kRerun,
     "The run or its retests ended before a low reading was explained. Below the failing limit, "
     "the verdict is `incomplete`.",
     "Repair what else was found, then run again with enough time to finish."},
    {"unreachable_unconfirmed", Kind::kUnreachable, Severity::kWarn, Remedy::kRerun,
     "Probes failed, and no cause was singled out. A failure once the retests are used up.",
     "Run again, with a longer --deadline if this run was cut short."},
});

}  // namespace

CatalogueSection links_section() {
  return {"Links, GPUs and nodes",
          "From the probes of `run`, and from pairwise logs given to `import`. A `slow` finding "
          "fails below 85% of the healthy rate and warns above it; alltoall and latency have "
          "limits of their own. The action for a part starts with \"Drain\" if it fails, and "
          "otherwise with \"Keep an eye on\".",
          {kLinksFindings.begin(), kLinksFindings.end()}};
}

}  // namespace diag
