// A site's settings on a healthy cluster. tests/real_nccl/sweep goes through all of them.
#include "on_both.hpp"
#include "render/summary.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Settings : public OnBoth {
 protected:
  // The first node has it in its environment, and the second in nccl.conf.
  void run_under(const std::string& setting, const std::string& arguments, int gpus = 2) {
    run(2, gpus, arguments, {{"ON_n0", setting}, {"CONF_n1", setting + "\n"}});
  }

  void expect_overridden(const std::string& setting) {
    EXPECT_EQ(verdict_of(report), Verdict::kPass);
    ASSERT_THAT(findings(), ElementsAre("info run_settings_overridden"));
    EXPECT_THAT(report.findings[0].summary, HasSubstr(setting));
  }
};
using WindowSettings = Settings;

INSTANTIATE_TEST_SUITE_P(, Settings, both_libraries({"2.26.5", "2.32.3"}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, WindowSettings, both_libraries({"2.27.7", "2.32.3"}),
                         testing::PrintToStringParamName());

TEST_P(Settings, ATreeLeavesTheOtherCollectivesUntested) {
  run_under("NCCL_ALGO=Tree", "run", 1);
  expect_overridden("NCCL_ALGO=Tree");
  EXPECT_THAT(report.coverage.not_tested,
              Contains(Gap{"broadcast in the world sweep",
                           "NCCL has no algorithm for it under NCCL_ALGO=Tree"}));
}

TEST_P(Settings, AnAlgorithmThatNoJobCouldUseIsNamed) {
  run_under("NCCL_ALGO=CollnetChain", "run --level quick", 1);
  ASSERT_THAT(findings(), ElementsAre("fail nccl_setting", "info run_settings_overridden"));
  EXPECT_THAT(report.findings[0].summary, HasSubstr("passes without NCCL_ALGO=CollnetChain"));
  EXPECT_TRUE(report.run.finished);
}

TEST_P(Settings, ABenchmarkKeepsItsAlgorithmAndStillHasBarriers) {
  run_under("NCCL_ALGO=allreduce:PAT", "bench all_gather -b 4K -e 4K", 1);
  expect_overridden("NCCL_ALGO=allreduce:PAT");
}

TEST_P(Settings, AGraphFileOfWholeNodes) {
  const TempDir folder;
  // 2.26 numbers the NICs that it uses after the physical ones.
  const int net = GetParam().version == "2.26.5" ? 2 : 0;
  const std::string graph = fmt::format(
      R"(<graphs version="1"><graph id="0" pattern="4" crossnic="0" nchannels="1" )"
      R"(speedintra="24" speedinter="24" latencyinter="0" typeintra="NVL" typeinter="PXN" )"
      R"(samechannels="1"><channel>
  <net dev="{0}"/>
  <gpu dev="0"/>
  <gpu dev="1"/>
  <net dev="{0}"/>
</channel></graph></graphs>
)",
      net);
  const std::string setting = "NCCL_GRAPH_FILE=" + folder.write("graph.xml", graph);
  run_under(setting, "run --level quick");
  expect_overridden(setting);
}

TEST_P(Settings, OneAddressForEveryCommunicator) {
  run_under("NCCL_COMM_ID=192.0.2.1:23456", "run --level quick");
  expect_overridden("NCCL_COMM_ID");
}

TEST_P(Settings, OneNodesOwnSettingDrainsNothing) {
  run(3, 2, "run --level quick", {{"CONF_n1", "NCCL_P2P_LEVEL=LOC\n"}});
  ASSERT_THAT(findings(), ElementsAre("fail n1 nccl_setting"));
  EXPECT_THAT(report.findings[0].summary, HasSubstr("NCCL_P2P_LEVEL=LOC on n1"));
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST_P(Settings, AMachineTypeYieldsToNcclConf) {
  const TempDir folder;
  const std::string type = folder.write(
      "type.json",
      R"({"description": "A test", "gpus": {}, "nccl": {"settings": {"NCCL_IB_HCA": "mlx4"}}})");
  run(1, 1, "bench all_reduce -b 8 -e 8 --machine-type " + type,
      {{"CONF_n0", "NCCL_IB_HCA=mlx5\n"}});
  EXPECT_EQ(report.run.settings["NCCL_IB_HCA"], "mlx5");
}

TEST_P(WindowSettings, WindowsThatAreOffNeitherWorkNorWarn) {
  for (const std::string setting : {"NCCL_WIN_ENABLE=0", "NCCL_CUMEM_ENABLE=0"}) {
    run(1, 2, "run", {{"CONF_n0", setting + "\n"}});
    EXPECT_THAT(findings(), IsEmpty()) << setting;
    EXPECT_EQ(report.coverage.window_registration, "unsupported_here");
    EXPECT_THAT(report.coverage.not_tested,
                Contains(Gap{"window registration", setting + " turns it off"}));
  }
}

}  // namespace
}  // namespace diag::test
