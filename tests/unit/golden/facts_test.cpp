#include "golden.hpp"
#include "staged_cluster/staged_cluster.hpp"

namespace diag::test {
namespace {

using Damage = void (*)(StagedCluster&);

// All of it is on node1, whose first rank is 2.
const std::vector<Damage> kDamage = {
    [](StagedCluster&) {},
    [](StagedCluster& c) { c.machines[1].set_port_down(0); },
    [](StagedCluster& c) { c.machines[1].write(StagedMachine::port(0) + "/rate", "200 Gb/sec"); },
    [](StagedCluster& c) {
      c.machines[1].write(StagedMachine::nic(0) + "/current_link_width", "8");
    },
    [](StagedCluster& c) { c.nvml_faults = "nvlink host=node1 gpu=0 down=2"; },
    [](StagedCluster& c) { c.nvml_faults = "throttle host=node1 bits=0x40"; },
    [](StagedCluster& c) { c.nvml_faults = "busy host=node1 processes=3 percent=90"; },
    [](StagedCluster& c) { c.nvml_faults = "memory host=node1 gpu=0 pending=1"; },
    [](StagedCluster& c) { c.nvml_faults = "fabric state=1"; },
    [](StagedCluster& c) { c.nvml_faults = "driver host=node1 version=535.1"; },
    [](StagedCluster& c) { c.nvml_faults = "error host=node1 call=nvmlInit_v2 code=18"; },
    [](StagedCluster& c) {
      c.nvml_faults = "error host=node1 gpu=0 call=nvmlDeviceGetHandleByIndex_v2 code=15";
    },
    [](StagedCluster& c) {
      for (size_t node = 0; node < 4; ++node)
        c.machines[node].make_roce(0, node == 1 ? 1500 : 9000);
    },
};

std::vector<Finding> symptoms_of(const StagedCluster& cluster, unsigned seed) {
  const char* retries = "Got completion from peer with status=IBV_WC_RETRY_EXC_ERR(12)";
  switch (seed % 6) {
    case 1:
      return {cluster.symptom(Kind::kSlow, Scope::kNic, {2})};
    case 2:
      return {cluster.symptom(Kind::kHang, Scope::kPath, {2, 4}, {{"error", retries}})};
    case 3:
      return {cluster.symptom(Kind::kUnreachable, Scope::kNic, {2}, {{"cured_by", "gpudirect"}})};
    case 4:
      return {cluster.symptom(Kind::kCorruption, Scope::kRank, {2})};
    case 5:
      return {
          cluster.symptom(Kind::kCrash, Scope::kRank, {0}, {{"error", "Duplicate GPU detected"}}),
          cluster.symptom(Kind::kCrash, Scope::kRank, {2}, {{"error", "Duplicate GPU detected"}})};
    default:
      return {};
  }
}

Report stage_facts(unsigned seed) {
  StagedCluster cluster;
  kDamage[seed % kDamage.size()](cluster);
  cluster.take_inventory().traffic().after_traffic();
  cluster.report.findings = cluster.explained(symptoms_of(cluster, seed));
  cluster.report.run.finished = true;
  return cluster.report;
}

TEST(Golden, StagedFacts) { expect_golden("facts", 26, stage_facts); }

}  // namespace
}  // namespace diag::test
