#include "cluster.hpp"

namespace diag {
namespace {

using test::run_on_standins;

std::string library(const std::string& version) {
  return " --nccl-library " + test::standin_nccl(version);
}

// Small memory keeps the world sweep short.
const Environment kBrief = {{"STANDIN_NVLINK_MBPS", "200"}, {"STANDIN_MEMORY_MIB", "24"}};

class WindowProbe : public testing::TestWithParam<std::tuple<std::string, std::string, int>> {};

TEST_P(WindowProbe, TellsTheOutcomesApart) {
  const auto& [outcome, fault, exit_code] = GetParam();
  const auto [code, report, output] =
      run_on_standins(1, "run" + (fault.empty() ? library("2.26.5") : ""), fault, kBrief);
  EXPECT_EQ(code, exit_code) << output;
  EXPECT_EQ(report.coverage.window_registration, outcome);
  if (exit_code == 0) return;
  EXPECT_TRUE(report.findings.at(0).evidence.contains("interconnect"));
  EXPECT_THAT(output, testing::HasSubstr("interconnect state: {"));
}

INSTANTIATE_TEST_SUITE_P(OnStandins, WindowProbe,
                         testing::Values(std::tuple("not_in_library", "", 0),
                                         std::tuple("unsupported_here", "window_unsupported", 0),
                                         std::tuple("silently_not", "window_null", 0),
                                         std::tuple("failed", "window_fails gpu=1", 1),
                                         std::tuple("hung", "window_hangs gpu=1", 1)),
                         [](const auto& one) { return std::get<0>(one.param); });

class DifferentialRetry : public testing::TestWithParam<std::tuple<std::string, std::string, int>> {
};

TEST_P(DifferentialRetry, FindsTheSwitchThatCures) {
  const auto& [feature, fault, nodes] = GetParam();
  const auto [code, report, output] = run_on_standins(nodes, "run", fault + " while=" + feature);
  EXPECT_EQ(code, 1);
  ASSERT_EQ(test::failures_of(report).size(), 1) << output;
  EXPECT_EQ(report.findings[0].evidence.value("cured_by", ""), feature) << output;
}

INSTANTIATE_TEST_SUITE_P(
    OnStandins, DifferentialRetry,
    testing::Values(std::tuple("gpudirect", "slow host=n1 nic=mlx5_1 factor=0.2", 3),
                    std::tuple("p2p", "hang", 1), std::tuple("nvls", "init_fails", 1),
                    std::tuple("ll128", "corrupt gpu=1 min_bytes=1024", 1)),
    [](const auto& one) { return std::get<0>(one.param); });

TEST(NetworkPlugin, OneThatIsNamedServesEveryRound) {
  const auto [code, report, output] =
      run_on_standins(2, "run --level quick", "", {{"NCCL_NET_PLUGIN", "ofi"}});
  EXPECT_EQ(code, 0) << output;
  for (const Rank& rank : report.ranks) {
    EXPECT_THAT(rank.path.value().transports, testing::Contains("NET/IB"));
    EXPECT_THAT(rank.path.value().transports, testing::Not(testing::Contains("NET/Socket")));
  }
}

TEST(TwoLibraries, OneThatIsSlowerAtJustOneSizeIsCaughtThere) {
  const auto [code, report, output] = run_on_standins(
      1, "bench all_reduce -b 64K -e 1M -f 4 -n 4" + library("2.26.5") + library("2.27.7"),
      "slow version=2.27.7 bytes=262144");
  EXPECT_EQ(code, 1) << output;
  EXPECT_EQ(report.run.libraries.at(1).version, "2.27.7");
  ASSERT_THAT(test::failures_of(report), testing::ElementsAre("regression cluster"));
  EXPECT_THAT(report.findings[0].summary, testing::HasSubstr("256 KiB"));
}

TEST(TwoLibraries, ASecondThatCrashesBlamesNoNode) {
  const auto [code, report, output] =
      run_on_standins(1, "run --level quick" + library("2.26.5") + library("2.27.7"),
                      "crash version=2.27.7 gpu=1", kBrief);
  EXPECT_EQ(code, 1);
  ASSERT_EQ(test::failures_of(report).size(), 1) << output;
  EXPECT_THAT(report.findings[0].suspects, testing::IsEmpty());
}

}  // namespace
}  // namespace diag
