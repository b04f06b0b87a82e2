// Public NCCL incidents, numbered as in docs/results.md. Facts and log lines go through the
// production code. The symptom is written as the locator or the supervisor would give it.
#include "staged_cluster/staged_cluster.hpp"

namespace diag::rules {
namespace {

using test::StagedMachine;
using testing::HasSubstr;

class Incident : public testing::Test, protected test::StagedCluster {
 protected:
  // There must be exactly one finding.
  Finding expect_one(const std::string& expected, std::vector<Finding> symptoms = {}) {
    report.findings = explained(std::move(symptoms));
    EXPECT_THAT(test::brief(report.findings), testing::ElementsAre(expected));
    test::expect_valid(report);
    return report.findings.at(0);
  }

  void write_everywhere(const std::string& file, const std::string& value) {
    for (const StagedMachine& machine : machines) machine.write(file, value);
  }

  void use_roce(int mtu) {
    for (const StagedMachine& machine : machines) {
      for (int nic = 0; nic < 2; ++nic) machine.make_roce(nic, mtu);
    }
  }

  void use_version(const std::string& version) {
    for (Rank& rank : report.ranks) rank.device.library_version = version;
  }

  void traffic_without_gpudirect() {
    std::map<int, std::string> ways;
    for (const Rank& rank : report.ranks)
      ways[rank.rank] = fmt::format("NET/IB/{}", *rank.local_rank);
    traffic(ways);
  }

  std::vector<Finding> every_node_fails(const std::string& error) const {
    std::vector<Finding> symptoms;
    for (int rank = 0; rank < static_cast<int>(report.ranks.size()); rank += 2) {
      symptoms.push_back(symptom(Kind::kUnreachable, Scope::kNode, {rank}, {{"error", error}}));
    }
    return symptoms;
  }

  Finding all_paths_fail() const {
    return symptom(Kind::kUnreachable, Scope::kCluster, {},
                   {{"error", "remote process exited or there was a network error"}});
  }
};

constexpr const char* kRetriesExceeded =
    "NET/IB : Got completion from peer 192.0.2.2<4000> with error 12, opcode 0, len 0, vendor err "
    "129";

TEST_F(Incident, N01_AcsOnSwitchesBreaksGpudirect) {
  machines[1].set_acs(std::filesystem::path(StagedMachine::nic(0)).parent_path(), 0x1d);
  take_inventory().traffic();
  const Finding finding =
      expect_one("fail nic node1/mlx5_0 acs_redirect",
                 {symptom(Kind::kUnreachable, Scope::kNic, {2}, {{"cured_by", "gpudirect"}})});
  EXPECT_THAT(finding.summary, HasSubstr("0000:80:01.0"));
}

TEST_F(Incident, N02_AcsOnRootPortsDeadlocksP2p) {
  for (int gpu = 0; gpu < 2; ++gpu) machines[0].set_acs(StagedMachine::root_port(gpu), 0x1d);
  nvml_faults = "nvlink count=0";
  take_inventory();
  expect_one("fail node node0/10 acs_redirect",
             {symptom(Kind::kHang, Scope::kNode, {0}, {{"cured_by", "p2p"}})});
}

TEST_F(Incident, N03_IommuHangsP2p) {
  machines[0].write(StagedMachine::gpu(0) + "/iommu_group/type", "DMA-FQ");
  take_inventory();
  expect_one("fail node node0/10 iommu_translation",
             {symptom(Kind::kHang, Scope::kNode, {0}, {{"cured_by", "p2p"}})});
}

TEST_F(Incident, N04_PeermemNotLoaded) {
  machines[2].remove("sys/module/nvidia_peermem");
  machines[2].write("sys/module/nvidia/version", "580.95.05");
  take_inventory().traffic({{4, "NET/IB/0"}, {5, "NET/IB/1"}});
  const Finding finding = expect_one("fail node node2/mlx5_0 peermem_missing",
                                     {symptom(Kind::kSlow, Scope::kNode, {4})});
  EXPECT_THAT(finding.action, HasSubstr("modprobe nvidia_peermem"));
}

TEST_F(Incident, N05_OldNcclDoesNotSeePeermem) {
  take_inventory();
  use_version("2.22.3");
  traffic_without_gpudirect();
  expect_one("fail cluster peermem_unseen", {symptom(Kind::kSlow, Scope::kCluster, {})});
}

TEST_F(Incident, N06_ShmTooSmall) {
  take_inventory();
  for (int rank = 0; rank < 8; ++rank) {
    warn(rank, "misc/shmutils.cc:72",
         "Error: failed to extend /dev/shm/nccl-AbCdEf to 9637892 bytes, error: No space left on "
         "device (28)");
    warn(rank, "misc/socket.cc:50",
         "socketProgress: Connection closed by remote peer node0<40000>");
  }
  expect_one("fail cluster shm_too_small",
             every_node_fails("ncclCommInitRank: unhandled system error"));
}

TEST_F(Incident, N07_MemlockLimit) {
  write_everywhere("proc/self/limits",
                   "Max locked memory         8388608              8388608              bytes");
  take_inventory();
  expect_one("fail cluster memlock_too_small",
             every_node_fails("Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"));
}

TEST_F(Incident, N08_FilterSelectsLoopback) {
  write_everywhere("etc/nccl.conf", "NCCL_SOCKET_IFNAME=^docker0");
  take_inventory();
  expect_one("fail cluster loopback_interface", {all_paths_fail()});
}

TEST_F(Incident, N09_WrongGidIndex) {
  use_roce(9000);
  take_inventory().traffic();
  use_version("2.19.3");
  warn(0, "transport/net_ib.cc:839", kRetriesExceeded);
  EXPECT_THAT(expect_one("fail cluster gid_unroutable", {all_paths_fail()}).summary,
              HasSubstr("while GID 3"));
}

TEST_F(Incident, N10_MtusDifferBetweenTwoNodes) {
  machines.resize(2);
  use_roce(9000);
  machines[1].write("sys/class/net/rdma0/mtu", "1500");
  machines[1].write("sys/class/net/rdma1/mtu", "1500");
  take_inventory().traffic();
  warn(2, "transport/net_ib.cc:115",
       "NET/IB : mlx5_0:1 Got async event : local access violation work queue error");
  expect_one("fail path node0/mlx5_0 node1/mlx5_0 odd_mtu",
             {symptom(Kind::kUnreachable, Scope::kPath, {0, 2})});
}

TEST_F(Incident, N11_WrongMtuOnAHost) {
  use_roce(1500);
  machines[3].write("sys/class/net/rdma1/mtu", "9000");
  take_inventory().traffic();
  warn(7, "transport/net_ib.cc:839", kRetriesExceeded);
  expect_one("fail nic node3/mlx5_1 odd_mtu", {symptom(Kind::kUnreachable, Scope::kNic, {7})});
}

TEST_F(Incident, N13_FabricManagerNotRunning) {
  nvml_faults = "fabric host=node1 state=2";
  take_inventory();
  const Json error = {{"error", "cuInit: system not yet initialized"}};
  EXPECT_TRUE(blocks_traffic(expect_one("fail node node1/10 node1/11 fabric_not_ready",
                                        {symptom(Kind::kConfig, Scope::kRank, {2}, error),
                                         symptom(Kind::kConfig, Scope::kRank, {3}, error)})));
}

TEST_F(Incident, N14_FabricManagerInABadState) {
  take_inventory();
  warn(2, "transport/nvls.cc:223", "Cuda failure 999 'unknown error'");
  expect_one("fail node node1/10 nvls_fault", {symptom(Kind::kUnreachable, Scope::kNode, {2})});
}

TEST_F(Incident, N15_ImexChannelMissing) {
  const test::ScopedVariable domain("STANDIN_MNNVL", "1");
  for (const int node : {0, 1, 3})
    machines[node].write("dev/nvidia-caps-imex-channels/channel0", "");
  take_inventory();
  expect_one("fail gpu node2/10 imex_missing",
             {symptom(Kind::kConfig, Scope::kGpu, {4},
                      {{"error", "cuMemCreate: operation not permitted"}})});
}

TEST_F(Incident, N16_MixedNcclVersions) {
  take_inventory();
  use_version("2.19.3");
  for (const int rank : {6, 7}) report.ranks[rank].device.library_version = "2.20.5";
  EXPECT_TRUE(blocks_traffic(expect_one("fail node node3 odd_nccl_version")));
}

TEST_F(Incident, N17_DuplicateGpu) {
  take_inventory();
  report.ranks[1].device.pci = report.ranks[0].device.pci;
  EXPECT_TRUE(blocks_traffic(expect_one("fail gpu node0/10 duplicate_gpu")));
}

TEST_F(Incident, N18_HostFirewall) {
  take_inventory();
  warn(2, "misc/socket.cc:569",
       "socketPollConnect: connect to 192.0.2.2<50655> returned No route to host, exceeded error "
       "retry count after 35 attempts");
  EXPECT_THAT(
      expect_one("fail node node1/10 tcp_blocked", {symptom(Kind::kUnreachable, Scope::kNode, {2})})
          .action,
      HasSubstr("firewall"));
}

TEST_F(Incident, N19_SecurityGroupDropsEfa) {
  take_inventory();
  warn(0, "int ofi_process_cq:180",
       "NET/OFI Request completed with error. Error 4126: Unresponsive receiver (reachable by EFA "
       "device but handshake failed)");
  expect_one("fail cluster efa_blocked", {all_paths_fail()});
}

TEST_F(Incident, N20_CorruptionWithOneNvlinkDown) {
  nvml_faults = "nvlink count=6; nvlink host=node1 gpu=1 down=1";
  take_inventory().traffic();
  expect_one("fail gpu node1/mlx5_1 odd_nvlinks",
             {symptom(Kind::kCorruption, Scope::kGpu, {3}, {{"cured_by", "ll128"}})});
}

TEST_F(Incident, N21_CorruptionWithLl128OnGh200) {
  const test::ScopedVariable model("STANDIN_MODEL", "NVIDIA GH200 480GB");
  take_inventory().traffic();
  use_version("2.27.3");
  EXPECT_EQ(expect_one("fail cluster ll128_c2c",
                       {symptom(Kind::kCorruption, Scope::kCluster, {}, {{"cured_by", "ll128"}})})
                .action,
            "Set NCCL_LL128_C2C=0.");
}

TEST_F(Incident, N22_NvlinkBridgeHalfSeated) {
  nvml_faults =
      "nvlink count=4 switch=0; nvlink host=node2 down=2; hang host=node2 "
      "call=nvmlDeviceGetP2PStatus";
  take_inventory();
  Finding hang = symptom(Kind::kHang, Scope::kNode, {4, 5});
  const Finding finding = expect_one("fail node node2/10 node2/11 odd_nvlinks", {hang});
  EXPECT_THAT(finding.action, HasSubstr("bridge"));
  EXPECT_TRUE(finding.evidence["rules"].contains("nvml_hang"));
}

TEST_F(Incident, N23_TwoGpusShareANic) {
  take_inventory().traffic({{3, "NET/IB/0/GDRDMA"}});
  expect_one("fail nic node1/mlx5_0 odd_nic_map", {symptom(Kind::kSlow, Scope::kNic, {3})});
}

TEST_F(Incident, N24_NcclTooOldForTheGpu) {
  take_inventory().traffic();
  use_version("2.21.5");
  for (Rank& rank : report.ranks) rank.device.compute_capability = "10.0";
  expect_one(
      "fail cluster nccl_too_old",
      {symptom(Kind::kCrash, Scope::kRank, {5}, {{"error", "free(): corrupted unsorted chunks"}})});
}

}  // namespace
}  // namespace diag::rules
