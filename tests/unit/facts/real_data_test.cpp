// Topologies, sysfs trees and logs of real machines. The expected values were read from the files.
#include <fstream>

#include "base/text.hpp"
#include "facts/facts.hpp"
#include "logs/nccl_debug.hpp"
#include "support/support.hpp"

namespace diag::facts {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAreArray;
using Names = std::vector<std::string>;

Node real_topology(const std::string& name) {
  return collect_facts({.topology_xml = test::kSharedData / "hwloc-xml" / (name + ".xml")});
}

// "NUMA:nearest NICs" for each GPU, with repeats dropped.
Names affinities_of(const Node& node) {
  Names all;
  for (const Gpu& gpu : node.gpus) {
    const std::string one =
        fmt::format("{}:{}", gpu.numa_node.value_or(-1), join(gpu.nearest_nics, ","));
    if (all.empty() || all.back() != one) all.push_back(one);
  }
  return all;
}

TEST(RealTopologies, GiveTheirGpusNicsAndAffinity) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<std::tuple<std::string, size_t, size_t, Names>> machines = {
      {"aws-g4dn-metal-t4", 8, 1, {"0:rdmap197s0", "1:rdmap197s0"}},
      {"aws-p4d-a100", 8, 4, {"0:rdmap16s27", "0:rdmap32s27", "1:rdmap144s27", "1:rdmap160s27"}},
      {"azure-ndv2-v100", 8, 1, {"0:mlx5_ib0", "1:mlx5_ib0"}},
      {"lassen-power9-v100", 4, 4, {"0:mlx5_0,mlx5_1", "8:mlx5_2,mlx5_3"}},
      {"power8-p100-hwloc1", 4, 2, {"0:mlx5_0", "1:mlx5_1"}},
      {"tioga-mi250x", 8, 0, {"3:hsi0", "1:hsi1", "0:ens2,hsi2", "0:hsi2", "2:hsi3"}},
  };
  for (const auto& [name, gpus, rdma, affinities] : machines) {
    const Node node = real_topology(name);
    EXPECT_EQ(node.gpus.size(), gpus) << name;
    EXPECT_EQ(node.rdma.size(), rdma) << name;
    EXPECT_EQ(affinities_of(node), affinities) << name;
  }
}

TEST(RealTopologies, EachGpuOfAP5HasTheFourEfasOfItsSwitch) {
  SKIP_WITHOUT_SHARED_DATA();
  const Node node = real_topology("aws-p5-h100");
  ASSERT_EQ(node.gpus.size(), 8U);
  ASSERT_EQ(node.rdma.size(), 32U);
  for (size_t i = 0; i < 8; ++i) {
    Names expected;
    for (size_t nic = 0; nic < 4; ++nic)
      expected.push_back(fmt::format("rdmap{}s0", 79 + 17 * i + nic));
    EXPECT_EQ(node.gpus[i].nearest_nics, expected);
    EXPECT_EQ(node.gpus[i].nic_distance, "PIX");
    EXPECT_EQ(node.gpus[i].numa_node, i / 4);
  }
}

TEST(RealTopologies, ANewerXmlVersionIsNamed) {
  SKIP_WITHOUT_SHARED_DATA();
  try {
    EXPECT_EQ(real_topology("dgx2-v3").gpus.size(), 16U);  // with hwloc 2.10 or later
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), HasSubstr("XML version 3.0"));
  }
}

Node real_tree(const std::string& name) {
  const test::TempDir folder;
  const std::string archive = test::kSharedData / "sysfs" / (name + ".tar.gz");
  EXPECT_EQ(capture({.arguments = {"tar", "xzf", archive, "-C", folder.path()}}, 60).exit.code, 0);
  return collect_facts(
      {.sysfs_root = std::filesystem::exists(folder / "sys") ? folder / "" : folder / name});
}

Names devices_of(const Node& node) {
  Names all;
  for (const RdmaDevice& device : node.rdma) {
    all.push_back(fmt::format("{} {:g}", device.name, device.rate_gbit.value_or(-1)));
    if (device.pci) all.back() += fmt::format(" {} {}", *device.pci, device.numa_node.value_or(-1));
  }
  EXPECT_THAT(node.gpus, IsEmpty());
  return all;
}

TEST(RealSysfsTrees, GiveTheirRdmaDevices) {
  SKIP_WITHOUT_SHARED_DATA();
  EXPECT_THAT(devices_of(real_tree("hwloc-mlx4-scif")),
              ElementsAre("mlx4_0 56 0000:82:00.0 1", "scif0 -1"));
  EXPECT_THAT(devices_of(real_tree("hwloc-qib")), ElementsAre("qib0 40 0000:43:00.0 2"));
  EXPECT_THAT(devices_of(real_tree("procfs-fixture-hfi1-mlx4-mlx5")),
              ElementsAre("hfi1_0 100", "mlx4_0 80", "mlx5_0 25"));
}

TEST(RealSysfsTrees, AnH100NodeHasEightRailsAndABond) {
  SKIP_WITHOUT_SHARED_DATA();
  const Node node = real_tree("h100-8xNDR-plus-roce-bond");
  ASSERT_THAT(devices_of(node),
              ElementsAre("mlx5_0 400", "mlx5_1 400", "mlx5_4 400", "mlx5_5 400", "mlx5_6 400",
                          "mlx5_7 400", "mlx5_8 400", "mlx5_9 400", "mlx5_bond_0 200"));
  EXPECT_EQ(node.rdma[0].firmware, "28.41.1000");
  EXPECT_EQ(node.rdma[0].ports[0].errors, (Counters{{"excessive_buffer_overrun_errors", 15},
                                                    {"port_rcv_errors", 14},
                                                    {"roce_adp_retrans", 3}}));
  EXPECT_EQ(node.rdma[0].ports[0].sent_bytes, 230442669431839ULL * 4);
  EXPECT_EQ(node.rdma[1].ports[0].errors->at("link_downed"), 255U);
  EXPECT_EQ(node.rdma[8].ports[0].link_layer, "Ethernet");
  EXPECT_EQ(node.rdma[0].accessible, std::nullopt);
}

TEST(RealSysfsTrees, ACounterThatIsNoNumberIsUnknownAndNotZero) {
  SKIP_WITHOUT_SHARED_DATA();
  const Node node = real_tree("node-exporter-fixture-i40iw-mlx4");
  ASSERT_THAT(devices_of(node), ElementsAre("i40iw0 10", "mlx4_0 80"));
  EXPECT_EQ(node.rdma[0].ports[0].errors, std::nullopt);
  EXPECT_THAT(node.rdma[0].unknown.at("port 1 errors").text, HasSubstr("link_downed"));
}

struct RealLog {
  std::string file;
  std::string process;  // lines that hold this; a worker's log has only its own
  Names transports;
  Names nics;
  std::optional<bool> gpudirect;
  std::string warning;
};

TEST(RealLogs, GiveThePathTaken) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<RealLog> logs = {
      {"h100-ibext-gdrdma-healthy",
       "xe8640node05:29725:",
       {"NET/IBext", "P2P/IPC"},
       {"mlx5_0", "mlx5_1"},
       true},
      {"16gpu-ibext-torn-lines", "", {"NET/IBext", "P2P/CUMEM"}, {}, true},
      {"gcp-fastsocket-horovod", ":34051:", {"NET/FastSocket", "P2P/IPC"}, {"eth0"}, false},
      {"h200-single-node-socket-benign-warn", "", {"P2P/CUMEM"}, {}, {}, "Accept failed"},
      {"h200-warn-only-benign", "", {}, {}, {}, "(proxy.cc:1458)"},
      {"a100-ibv-open-device-failed",
       "",
       {},
       {},
       {},
       "Unable to open device mlx5_9 (net_ib.cc:148)"},
      {"mi300x-rccl-warn-mscclpp", "", {}, {}, {}, "MSCCL++: Cannot enable"},
      {"rtx5090-nccl229-socket", "", {}, {}, {}},
      {"v100-ib-incomplete-runs", "", {}, {}, {}},
      {"../nccl-tests-logs/old-a100-efa-tagoutput-info",
       "[1,1]",
       {"NET/AWS Libfabric", "P2P/IPC"},
       {},
       true},
      {"../nccl-tests-logs/t4-efa-tagoutput-info", "[1,0]", {"NET/AWS Libfabric"}, {}, false},
  };
  for (const RealLog& log : logs) {
    SCOPED_TRACE(log.file);
    logs::NcclLogReader reader;
    std::ifstream file(test::kSharedData / "nccl-debug-logs" / (log.file + ".log"));
    ASSERT_TRUE(file);
    for (std::string line; std::getline(file, line);) {
      if (contains(line, log.process)) reader.read_line(line);
    }
    EXPECT_THAT(reader.path().transports, UnorderedElementsAreArray(log.transports));
    EXPECT_THAT(reader.path().nics, ElementsAreArray(log.nics));
    EXPECT_EQ(reader.path().gpudirect, log.gpudirect);
    EXPECT_EQ(reader.warnings().empty(), log.warning.empty());
    EXPECT_THAT(join(reader.warnings()), HasSubstr(log.warning));
  }
}

}  // namespace
}  // namespace diag::facts
