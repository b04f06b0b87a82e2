// Healthy clusters, of the shapes that users have.
#include "on_both.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Healthy : public OnBoth {
 protected:
  // The NICs are those of the last GPU.
  void expect_pass(const std::string& shape, int gpus, const std::vector<std::string>& nics) {
    run(2, gpus, "run --level quick", {{"STANDIN_SHAPE", shape}});
    EXPECT_EQ(verdict_of(report), Verdict::kPass);
    EXPECT_THAT(findings(), IsEmpty());
    EXPECT_THAT(report.ranks.back().nics, ElementsAreArray(nics));
    EXPECT_EQ(report.ranks.back().path.value().gpudirect, true);
    EXPECT_EQ(report.coverage.nics.value().tested, report.coverage.nics->total);
  }
};

INSTANTIATE_TEST_SUITE_P(, Healthy, both_libraries({"2.26.5", "2.32.3"}),
                         testing::PrintToStringParamName());

TEST_P(Healthy, RailsPassWithNoFindingAndShowNcclsLog) {
  run(2, 2, "run", {{"NCCL_DEBUG", "INFO"}});
  EXPECT_EQ(exit_code, 0);
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(output, HasSubstr("NCCL INFO NCCL version " + GetParam().version +
                                (GetParam().library == "real" ? "+cuda12" : "+stand-in")));
  const Rank& rank = report.ranks[3];
  EXPECT_THAT(rank.nics, ElementsAre("mlx5_1"));
  EXPECT_THAT(rank.path.value().nics, UnorderedElementsAre("mlx5_1", "mlx5_0"));  // through PXN
  EXPECT_THAT(rank.warnings, IsEmpty());
  EXPECT_THAT(report.nodes[1].gpus.at(1).nearest_nics, ElementsAre("mlx5_1"));
}

TEST_P(Healthy, TwoNumaNodes) { expect_pass("numa", 2, {"mlx5_1"}); }
TEST_P(Healthy, Roce) { expect_pass("roce", 2, {"mlx5_1"}); }
TEST_P(Healthy, TwoNicsForAGpu) { expect_pass("two-nics", 2, {"mlx5_2", "mlx5_3"}); }
TEST_P(Healthy, DualPortCards) { expect_pass("dual-port", 2, {"mlx5_2", "mlx5_3"}); }
TEST_P(Healthy, GpusThatShareANic) { expect_pass("shared-nic", 2, {"mlx5_0"}); }
TEST_P(Healthy, APluginThatCannotStartTwice) { expect_pass("efa", 2, {"rdmap34s0"}); }

TEST_P(Healthy, AnNvlinkDomainOfTwoNodes) {
  run(2, 2, "run --level quick", {{"STANDIN_MNNVL", "1"}});
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(report.coverage.steps, Contains(Step::kDomain));
  EXPECT_THAT(report.ranks[3].path.value().transports,
              testing::IsSupersetOf({"P2P/MNNVL", "NET/IB"}));
}

TEST_P(Healthy, SocketsLeaveNoWarning) {
  run(2, 1, "run --level quick", {{"STANDIN_NICS", "0"}});
  EXPECT_THAT(findings(), ElementsAre("info no_active_rdma"));
  EXPECT_THAT(report.ranks[1].nics, ElementsAre("eth0"));
  EXPECT_THAT(report.ranks[1].warnings, IsEmpty());
}

}  // namespace
}  // namespace diag::test
