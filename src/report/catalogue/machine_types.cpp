#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kMachineTypesFindings = std::to_array<FindingType>({
    {"machine_architecture", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
     "The processors are of another architecture.",
     "Choose the right machine type, or the right nodes."},
    {"machine_backend", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
     "A GPU type ran on the cpu backend.",
     "Check that the job was given the GPUs and their driver, and drop --backend cpu."},
    {"machine_gpu_count", Kind::kHardware, Severity::kFail, Remedy::kDrain,
     "A node has another number of GPUs. If its PCI bus has them, the remedy is `fix_config`.",
     "Drain the node, and look for Xid 79 in its kernel log."},
    {"machine_gpu_model", Kind::kConfig, Severity::kFail, Remedy::kFixConfig,
     "A GPU is of another model.", "Keep this node out of the pool, or run it as its own type."},
    {"machine_nvlink_count", Kind::kHardware, Severity::kFail, Remedy::kReset,
     "A GPU has too few active NVLinks.",
     "Drain the node and reset its GPUs. Have it repaired if this stays."},
    {"machine_nvlink_rate", Kind::kHardware, Severity::kFail, Remedy::kReset,
     "A GPU's NVLinks run below their rate.",
     "Drain the node and reset its GPUs. Have it repaired if this stays."},
    {"machine_nic_count", Kind::kHardware, Severity::kFail, Remedy::kDrain,
     "The job can open too few RDMA devices. If the node has them, the remedy is `fix_config`.",
     "Check that the job was given every NIC. If it was, drain the node."},
    {"machine_nic_rate", Kind::kHardware, Severity::kFail, Remedy::kDrain,
     "A NIC is down or below its rate.",
     "Drain the node, and check the NIC's cable and its switch port."},
    {"machine_rank_count", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "There were fewer ranks than GPUs.", "Start one rank for each GPU."},
    {"machine_nccl_version", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "NCCL is not the stated version. A failure if it is below the minimum.",
     "Check which libnccl.so.2 was loaded, or change nccl.version in the machine type."},
    {"machine_floor", Kind::kSlow, Severity::kFail, Remedy::kFixConfig,
     "A collective fell below a published floor, and no part was singled out.",
     "No single part explains it. Check the network plugin, GPUDirect and the NCCL settings "
     "against the vendor's."},
    {"machine_floor_not_applied", Kind::kConfig, Severity::kInfo, Remedy::kNone,
     "The run did not meet a floor's conditions. With enough nodes, `run` is then `incomplete`.",
     "To apply the floor, use `run` on every GPU of at least that many nodes."},
    {"machine_unverified", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "An expected fact could not be read. If it is of the hardware, `run` is `incomplete`.",
     "See `unknown` in the nodes' facts for the reason."},
});

}  // namespace

CatalogueSection machine_types_section() {
  return {"Against a machine type",
          "When most nodes fall short alike, the finding has scope `cluster`, remedy `fix_config` "
          "and no suspects, and lists them in `nodes`.",
          {kMachineTypesFindings.begin(), kMachineTypesFindings.end()}};
}

}  // namespace diag
