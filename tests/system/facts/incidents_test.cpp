// Incidents through the whole of `nccl-diag run`, on the stand-ins for NCCL, CUDA and NVML.
#include <deque>

#include "base/text.hpp"
#include "report/verdict.hpp"
#include "standin/standin.hpp"
#include "standin_nvml/staged_machine.hpp"

namespace diag {
namespace {

using test::StagedMachine;
using testing::ElementsAre;

class LiveIncident : public testing::Test {
 protected:
  // "SEVERITY NODE CAUSE" for each warning and failure. Each node has two ranks, and its own tree
  // as its working folder.
  std::vector<std::string> run(const std::string& nccl_faults,
                               const std::string& nvml_faults = "") {
    Command command{.arguments = split("mpirun --allow-run-as-root --oversubscribe --bind-to none"),
                    .environment = test::standin_environment(2, nccl_faults)};
    command.environment["LD_LIBRARY_PATH"] += ":" + test::kNvmlStandinFolder;
    command.environment["STANDIN_NVML_FAULTS"] = nvml_faults;
    command.environment["STANDIN_MEMORY_MIB"] = "24";  // keeps the sweeps short
    for (size_t i = 0; i < machines.size(); ++i) {
      if (i > 0) command.arguments.emplace_back(":");
      const std::string name = fmt::format("node{}", i);
      command.arguments.insert(
          command.arguments.end(),
          {"-n", ranks_per_node, "env", "-C", machines[i].root(), "NCCL_DIAG_NODE=" + name,
           "NCCL_HOSTID=" + name, test::kProgram, "run", "--sysfs-root", ".", "--level", level,
           "--report", folder / "report.json"});
    }
    const Captured result = capture(command, 240);
    output = result.out + result.err;
    std::vector<std::string> lines;
    for (const Finding& finding : test::read_valid_report(folder / "report.json").findings) {
      // The stand-in's rates are far below those of the staged ports, and vary with this machine's
      // load.
      if (finding.severity == Severity::kInfo || finding.kind == Kind::kSlow) continue;
      lines.push_back(fmt::format("{} {} {}", name_of(finding.severity),
                                  blames_node(finding) ? finding.suspects.at(0).node : "-",
                                  finding.evidence.value("cause", finding.id)));
    }
    return lines;
  }

  test::TempDir folder;
  std::deque<StagedMachine> machines = std::deque<StagedMachine>(1);
  std::string ranks_per_node = "2";
  std::string level = "quick";
  std::string output;
};

TEST_F(LiveIncident, N02_AcsBreaksP2p) {
  level = "standard";
  machines[0].set_acs(StagedMachine::root_port(0), 0x1d);
  EXPECT_THAT(run("async_error while=p2p"), ElementsAre("fail node0 acs_redirect")) << output;
}

TEST_F(LiveIncident, AGpuWithNoRankIsNotPassed) {
  ranks_per_node = "1";
  EXPECT_THAT(run(""), testing::Contains("warn - run_gpus_without_rank")) << output;
  EXPECT_EQ(verdict_of(test::read_valid_report(folder / "report.json")), Verdict::kIncomplete);
}

TEST_F(LiveIncident, ALoneNodesGpusAreSampledUnderLoad) {
  EXPECT_THAT(run("", "nvlink count=0; throttle gpu=1 bits=0x8"),
              ElementsAre("fail node0 gpu_throttled"))
      << output;
}

TEST_F(LiveIncident, N06_ShmTooSmall) {
  EXPECT_THAT(run("init_fails text=misc/shmutils.cc:72 NCCL WARN Error: failed to extend "
                  "/dev/shm/nccl-AbCdEf "
                  "to 9637892 bytes, error: No space left on device (28)"),
              ElementsAre(testing::EndsWith("shm_too_small")))
      << output;
}

TEST_F(LiveIncident, N13_FabricManagerNotRunning) {
  machines.resize(2);
  EXPECT_THAT(run("driver_error host=node1 code=802", "fabric host=node1 state=2"),
              ElementsAre("fail node1 fabric_not_ready"))
      << output;
}

TEST_F(LiveIncident, N04_PeermemNotLoaded) {
  machines.resize(2);
  machines[1].remove("sys/module/nvidia_peermem/version");
  EXPECT_THAT(run("no_gpudirect host=node1"), ElementsAre("warn node1 peermem_missing")) << output;
}

TEST_F(LiveIncident, AHangingNvmlCallDoesNotStopTheRun) {
  EXPECT_THAT(run("", "hang call=nvmlDeviceGetSerial gpu=1"), ElementsAre("warn node0 nvml_hang"))
      << output;
  EXPECT_TRUE(test::read_valid_report(folder / "report.json").run.finished);
}

}  // namespace
}  // namespace diag
