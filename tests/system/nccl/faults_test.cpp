// Faults that NCCL itself meets, and puts into its own words.
#include "on_both.hpp"

namespace diag::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Faulty : public OnBoth {
 protected:
  void run_with(const std::string& faults, int nodes, int gpus, const std::string& level,
                Environment environment = {}) {
    setup_timeout_s = 6;
    environment["STANDIN_FAULTS"] = faults;
    run(nodes, gpus, "run --level " + level, environment);
    EXPECT_EQ(exit_code, 1);
  }
};
using FaultyWindows = Faulty;

INSTANTIATE_TEST_SUITE_P(, Faulty, both_libraries({"2.26.5", "2.32.3"}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, FaultyWindows, both_libraries({"2.27.7", "2.32.3"}),
                         testing::PrintToStringParamName());

// Without GPUDirect NCCL takes another NIC, which once passed for a cure.
TEST_P(Faulty, ADeadNicIsNoFaultOfGpudirect) {
  run_with("connect_fails host=n1 nic=mlx5_1", 3, 2, "standard", {{"NCCL_IB_MQP_RETRY_CNT", "0"}});
  ASSERT_THAT(findings(), ElementsAre("fail n1/mlx5_1 rdma_connect_failed"));
  EXPECT_FALSE(report.findings[0].evidence.contains("cured_by"));
  EXPECT_THAT(report.findings[0].action, HasSubstr("Drain n1"));
}

TEST_P(Faulty, ADeadNicIsExplainedWhileNcclStillTriesIt) {
  run_with("connect_fails host=n1 nic=mlx5_0", 3, 1, "quick");
  EXPECT_THAT(findings(), ElementsAre("fail n1/mlx5_0 rdma_connect_failed"));
}

TEST_P(Faulty, ARealFaultOfGpudirectIsCuredOnTheSameNic) {
  run_with("register_fails host=n1 nic=mlx5_1 while=gpudirect", 3, 2, "standard");
  EXPECT_THAT(findings(), ElementsAre("fail n1/mlx5_1 gpudirect_fault"));
}

TEST_P(Faulty, APortThatIsDown) {
  run_with("port_down host=n1 nic=mlx5_1", 3, 2, "quick");
  EXPECT_THAT(failures_of(report), ElementsAre("hardware nic n1/mlx5_1"));
  EXPECT_EQ(findings().at(0), "fail n1/mlx5_1 port_down");
}

TEST_P(Faulty, MemoryThatCannotBeRegistered) {
  run_with("register_fails host=n1 nic=mlx5_1", 3, 2, "quick");
  EXPECT_THAT(findings(), ElementsAre("fail n1/mlx5_1 rdma_registration_failed"));
}

TEST_P(Faulty, RetriesThatRunOut) {
  run_with("retries_run_out host=n1 nic=mlx5_1", 3, 2, "quick");
  EXPECT_THAT(findings(), ElementsAre("fail n1/mlx5_1 rdma_unanswered"));
}

TEST_P(Faulty, BrokenNvls) {
  run_with("nvls_fails", 1, 4, "quick");
  EXPECT_THAT(findings(), ElementsAre("fail n0 nvls_fault"));
}

TEST_P(Faulty, OneSlowNicOfAGpusTwo) {
  run_with("slow host=n1 nic=mlx5_1 factor=0.6", 3, 1, "quick", {{"STANDIN_SHAPE", "two-nics"}});
  EXPECT_THAT(findings(), ElementsAre("fail n1/mlx5_1 slow_nic"));
}

TEST_P(FaultyWindows, ARegistrationThatFails) {
  run_with("window_fails gpu=1", 1, 2, "standard");
  ASSERT_THAT(findings(), ElementsAre("fail window_failed"));
  EXPECT_THAT(report.findings[0].summary, HasSubstr("operation not permitted"));
  EXPECT_EQ(report.coverage.window_registration, "failed");
}

}  // namespace
}  // namespace diag::test
