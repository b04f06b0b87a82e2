#include <unistd.h>

#include <csignal>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "report/verdict.hpp"
#include "support/live_run.hpp"

namespace diag {
namespace {

using test::failures_of;
using test::LiveRun;
using testing::ElementsAre;

class Lab : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "network namespaces need root";
    lab("up 4 2 100");
  }

  void TearDown() override {
    if (geteuid() == 0) lab("down");
  }

  std::string lab(const std::string& arguments) {
    const Captured result = capture({command(arguments), environment_}, 60);
    EXPECT_EQ(result.exit.code, 0) << arguments << ": " << result.err;
    return result.out;
  }

  static std::vector<std::string> command(const std::string& arguments) {
    return split(SOURCE_DIR "/scripts/lab/lab " + arguments);
  }

  LiveRun launch(const std::string& options = "") {
    return LiveRun(command("launch run --backend cpu --timeout 3 " + options), environment_);
  }

  Environment environment_ = {{"LAB", fmt::format("test{}", getpid())},
                              {"NCCL_DIAG", test::kProgram}};
};

size_t ranks_in_world(const Report& report) {
  size_t ranks = 0;
  for (const Measurement& one : report.measurements) {
    if (one.step == Step::kWorld) ranks = one.ranks.size();
  }
  return ranks;
}

TEST_F(Lab, AHealthyClusterPassesDespiteDockerBridgesAndGetsTheUsersSettings) {
  for (const std::string host : {"head", "node01", "node02", "node03", "node04"}) {
    lab("exec " + host + " ip link add docker0 up type veth peer name container");
    lab("exec " + host + " ip link set container up");
    lab("exec " + host + " ip address add 172.17.0.1/16 dev docker0");
  }
  environment_["NCCL_ALGO"] = "Ring";
  LiveRun run = launch();
  EXPECT_EQ(run.wait(), 0) << run.output();
  const Report report = run.report();
  EXPECT_EQ(report.nodes.at(3).settings.at("NCCL_ALGO"), "Ring");
  EXPECT_THAT(report.ranks.at(7).nics, ElementsAre("rail1"));
  EXPECT_EQ(report.coverage.nics->tested, 8);
  EXPECT_EQ(ranks_in_world(report), 8);
}

TEST_F(Lab, ASlowNicIsNamedWithItsDirectionAndItsNodeLeftOut) {
  lab("rate node03 rail1 40 receive");
  LiveRun run = launch();
  EXPECT_EQ(run.wait(), 1) << run.output();
  const Report report = run.report();
  ASSERT_THAT(failures_of(report), ElementsAre("slow nic node03:5/rail1"));
  EXPECT_EQ(report.findings[0].direction, Direction::kReceive);
  EXPECT_EQ(ranks_in_world(report), 6);
}

TEST_F(Lab, ACablePulledAfterItsOwnTestIsStillFound) {
  LiveRun run = launch();
  run.wait_until([](const Report& report) {
    return std::ranges::count(report.coverage.steps, Step::kRail) > 0;
  });
  lab("pull node02 rail0");
  EXPECT_EQ(run.wait(), 1) << run.output();
  EXPECT_THAT(failures_of(run.report()), ElementsAre("unreachable nic node02:2/rail0"));
}

TEST_F(Lab, HostsThatDoNotComeUpAreNamedAndTheRestTested) {
  environment_["LAB_HOSTS"] = "node01,node02,node09,node03,node04";
  lab("pull node01 mgmt");
  LiveRun run = launch("--level quick");
  EXPECT_EQ(run.wait(), 1) << run.output();
  const Report report = run.report();
  EXPECT_THAT(failures_of(report), ElementsAre("lost node node01", "lost node node09"));
  EXPECT_THAT(nodes_to_drain(report), ElementsAre("node01")) << "node09 is only a wrong name";
  EXPECT_EQ(ranks_in_world(report), 6);
}

TEST_F(Lab, LosingTheCoordinatorsHostCostsOnlyThatHost) {
  LiveRun run = launch("--level quick");
  run.wait_for_roll_call();
  lab("freeze node01");
  EXPECT_EQ(run.wait(), 1) << run.output();
  const Report report = run.report();
  EXPECT_THAT(failures_of(report), ElementsAre("lost node node01"));
  EXPECT_TRUE(report.run.finished);
  EXPECT_THAT(report.measurements.back().ranks, ElementsAre(2, 3, 4, 5, 6, 7));
}

TEST_F(Lab, AnOutageOfTheManagementNetworkDrainsNothing) {
  LiveRun run = launch();
  run.wait_for_roll_call();
  for (const std::string host : {"node02", "node03", "node04"}) lab("pull " + host + " mgmt");
  EXPECT_EQ(run.wait(), 1) << run.output();
  EXPECT_THAT(nodes_to_drain(run.report()), testing::IsEmpty()) << run.output();
}

TEST_F(Lab, AConfirmedSlowNicOutlivesItsHostAndARestart) {
  lab("rate node01 rail1 50");
  LiveRun run = launch();
  run.wait_until([](const Report& report) { return !failures_of(report).empty(); });
  lab("signal node01 KILL");
  EXPECT_EQ(run.wait(), 1) << run.output();
  EXPECT_THAT(failures_of(run.report()),
              testing::UnorderedElementsAre("slow nic node01:1/rail1", "lost node node01"))
      << run.output();
}

TEST_F(Lab, ANicThatLosesPacketsIsNamed) {
  lab("lose node03 rail1 5");
  LiveRun run = launch("--level quick");
  EXPECT_EQ(run.wait(), 1) << run.output();
  EXPECT_THAT(nodes_to_drain(run.report()), ElementsAre("node03")) << run.output();
}

TEST_F(Lab, ARankThatDiesJustAfterRankZeroIsNamedToo) {
  LiveRun run = launch("--level quick");
  const Report report = run.wait_for_roll_call();
  kill(report.ranks.at(0).pid.value(), SIGKILL);
  sleep_s(0.2);
  kill(report.ranks.at(4).pid.value(), SIGKILL);
  EXPECT_EQ(run.wait(), 1) << run.output();
  EXPECT_THAT(failures_of(run.report()), ElementsAre("lost rank node01:0", "lost rank node03:4"))
      << run.output();
}

TEST_F(Lab, MpirunsDeathBlamesNobody) {
  LiveRun run = launch();
  run.wait_for_roll_call();
  kill(test::children_of(run.process().pid()).at(0), SIGKILL);
  EXPECT_EQ(run.wait(), 3) << run.output();
  EXPECT_EQ(run.report().ranks.size(), 8);
  EXPECT_EQ(lab("pids node02"), "");
}

TEST_F(Lab, ACutOffHostFreesItsOwnWorkers) {
  LiveRun run = launch("--duration 100");
  const pid_t agent = run.wait_for_roll_call().ranks.at(4).pid.value();
  const pid_t worker = test::children_of(agent).at(0);
  lab("pull node03 mgmt");
  EXPECT_TRUE(test::has_ended(agent));
  EXPECT_TRUE(test::has_ended(worker));
  EXPECT_FALSE(run.process().wait(0)) << "the launcher's own clean-up must not get the credit";
}

}  // namespace
}  // namespace diag
