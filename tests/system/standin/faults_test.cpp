#include "cluster.hpp"

namespace diag {
namespace {

using test::failures_of;
using test::run_on_standins;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(OnStandins, AHealthyClusterPassesAndItsPathsAreKnown) {
  const auto [code, report, output] = run_on_standins(3, "run");
  EXPECT_EQ(code, 0) << output;
  EXPECT_EQ(report.run.backend, BackendKind::kNccl);
  EXPECT_EQ(report.run.libraries.at(0).version, "2.28.9");
  EXPECT_THAT(report.ranks[3].nics, ElementsAre("mlx5_1"));
  EXPECT_EQ(report.ranks[3].path->gpudirect, true);
  EXPECT_EQ(report.coverage.window_registration, "working");
  EXPECT_FALSE(report.run.settings.contains("NCCL_DEBUG"));
}

TEST(OnStandins, RcclIsChosenForAmdGpus) {
  const auto [code, report, output] =
      run_on_standins(1, "run --level quick", "", {{"STANDIN_VENDOR", "amd"}});
  EXPECT_EQ(code, 0) << output;
  EXPECT_EQ(report.run.backend, BackendKind::kRccl);
}

TEST(OnStandins, AnUnusableGpuIsAFailureThatNamesTheNodeAndTheError) {
  const auto [code, report, output] =
      run_on_standins(2, "run --level quick", "driver_error host=n0 code=802");
  EXPECT_EQ(code, 1);
  EXPECT_THAT(failures_of(report), ElementsAre("config node n0")) << output;
  EXPECT_THAT(output, HasSubstr("802"));
  EXPECT_THAT(report.measurements.back().ranks, ElementsAre(2, 3));
}

TEST(OnStandins, ADriverTooOldForTheKernelsVerifiesOnTheHostAndSaysSo) {
  const auto [code, report, output] =
      run_on_standins(1, "bench all_reduce -b 4K -e 4K", "old_driver");
  EXPECT_EQ(code, 0) << output;
  EXPECT_EQ(report.measurements.at(0).wrong, 0);
  EXPECT_THAT(output, HasSubstr("verified on the host"));
}

TEST(OnStandins, WrongDataIsReportedWithItsPlaceAndValues) {
  const auto [code, report, output] =
      run_on_standins(2, "bench all_reduce -b 4K -e 4K", "corrupt host=n1 gpu=0 bytes=4096");
  EXPECT_EQ(code, 1);
  ASSERT_THAT(failures_of(report), ElementsAre("corruption rank n1:2")) << output;
  const Json& evidence = report.findings[0].evidence;
  EXPECT_LT(evidence.at("offset_bytes"), 4096);
  EXPECT_NE(evidence.at("expected"), evidence.at("actual"));
  EXPECT_THAT(output, HasSubstr("FAILED"));
}

// The ring opens at most two connections, and the alltoall fifteen, which take over the limit.
TEST(OnStandins, AFirstAlltoallHasTimeToConnectToEveryPeer) {
  const auto [code, report, output] =
      run_on_standins(8, "bench alltoall -b 4K -e 4K -n 1", "slow_connect ms=300");
  EXPECT_EQ(code, 0) << output;
}

// Each operation's own time is the model's, to which the host's clock would add.
TEST(OnStandins, LatencyIsThatOfTheBestIteration) {
  const auto [code, report, output] = run_on_standins(
      2, "run --level quick", "", {{"STANDIN_LATENCY_US", "1000"}, {"STANDIN_NIC_MBPS", "8"}});
  const auto link = std::ranges::find(report.measurements, Step::kRail, &Measurement::step);
  ASSERT_NE(link, report.measurements.end()) << output;
  EXPECT_NEAR(link->latency_us.value(), 3001, 0.5);
}

TEST(OnStandins, RcclsDefaultHasNoWindowsAndThatIsNoFault) {
  const auto [code, report, output] = run_on_standins(
      1, "run --backend rccl --nccl-library " + test::kStandinFolder + "/rccl-2.27.7/librccl.so.1",
      "", {{"STANDIN_VENDOR", "amd"}, {"STANDIN_NVLINK_MBPS", "200"}});
  EXPECT_EQ(report.coverage.window_registration, "unsupported_here") << output;
}

struct Fault {
  std::string name;
  std::string faults;
  std::string failure;
  std::string evidence;
  std::string options;
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

class NcclFailure : public testing::TestWithParam<Fault> {};

TEST_P(NcclFailure, EndsAndNamesOnlyTheCulprit) {
  const auto [code, report, output] = run_on_standins(4, "run --level quick " + GetParam().options,
                                                      GetParam().faults + "; abort_hangs");
  EXPECT_EQ(code, 1);
  ASSERT_THAT(failures_of(report), ElementsAre(GetParam().failure)) << output;
  EXPECT_THAT(dump(report.findings[0]), HasSubstr(GetParam().evidence));
  EXPECT_THAT(report.measurements.back().ranks, ElementsAre(0, 1, 2, 3, 6, 7));
}

INSTANTIATE_TEST_SUITE_P(
    OnStandins, NcclFailure,
    testing::Values(
        Fault{"AsynchronousError", "async_error host=n2 nic=mlx5_1 text=retry count exceeded",
              "unreachable nic n2:5/mlx5_1", "retry count exceeded"},
        Fault{"HangWithACleanState", "async_error host=n2 nic=mlx5_1",
              "unreachable nic n2:5/mlx5_1", "waited_s",
              "--nccl-library " + test::standin_nccl("2.26.5")},
        Fault{"SetUpThatHangs", "init_hangs host=n2", "unreachable node n2", "set-up"},
        Fault{"Crash", "crash host=n2 gpu=1 after=3", "crash rank n2:5", "signal 6"},
        Fault{"GpuError", "device_error host=n2 gpu=0", "hardware gpu n2:4", "interconnect"},
        Fault{"SlowNic", "slow host=n2 nic=mlx5_0 direction=send", "slow nic n2:4/mlx5_0", "send"}),
    [](const auto& one) { return one.param.name; });

}  // namespace
}  // namespace diag
