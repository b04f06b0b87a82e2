// What the probes and the world sweep must not miss.
#include "cluster.hpp"
#include "report/verdict.hpp"

namespace diag {
namespace {

using test::failures_of;
using test::run_on_standins;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Probes, APathThatOnlyTheWorldCrossesIsFound) {
  const auto [code, report, output] =
      run_on_standins(8, "run --level quick", "slow host=n0 peer=n2 nic=any factor=0.1",
                      {{"STANDIN_NIC_MBPS", "4"}});
  EXPECT_THAT(failures_of(report), ElementsAre("slow path n0 n2")) << output;
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST(Probes, WrongDataInBfloat16AloneIsFound) {
  const auto [code, report, output] =
      run_on_standins(2, "run --level quick", "corrupt host=n1 gpu=1 type=bfloat16");
  EXPECT_THAT(failures_of(report), ElementsAre("corruption rank n1:3/mlx5_1")) << output;
}

// With 1 MiB buffers, a probe of 0.15 s at 100 MB/s has over ten iterations.
TEST(Probes, WrongDataInAnyIterationIsFound) {
  for (const int nth : {5, 6}) {
    const auto [code, report, output] = run_on_standins(
        1, "run --level quick", fmt::format("corrupt gpu=1 bytes=1048576 every={}", nth),
        {{"STANDIN_MEMORY_MIB", "4"}, {"STANDIN_NVLINK_MBPS", "100"}});
    ASSERT_GT(report.measurements.at(0).iterations, 6) << output;
    EXPECT_GT(report.measurements[0].wrong, 0) << output;
  }
}

TEST(Probes, OfTwoNodesTheOneThatIsSlowerInsideIsNamed) {
  const auto [code, report, output] = run_on_standins(
      2, "run --level quick", "slow host=n1 factor=0.78", {{"STANDIN_MEMORY_MIB", "8"}});
  EXPECT_THAT(nodes_to_drain(report), ElementsAre("n1")) << output;
}

TEST(Probes, SharingAGpuJudgesNoSpeed) {
  const auto [code, report, output] =
      run_on_standins(3, "run --level quick --share-gpu", "slow host=n1-rank2 factor=0.3");
  EXPECT_EQ(code, 0) << output;
}

}  // namespace
}  // namespace diag
