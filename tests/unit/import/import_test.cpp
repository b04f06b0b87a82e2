#include "logs.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kHeading = log_heading({"a", "b", "c", "d"});
const std::string kRow = "4000000 1000000 float sum -1 100.0 40.00 60.00 0 200.0 20.00 30.00 0\n";

TEST(Import, ReadsBothPlacementsOfARow) {
  const Report report = imported(kHeading + kRow + kLogFooter);
  expect_valid(report);
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_EQ(report.ranks.at(2).device.pci, "0000:1b:00.0");
  EXPECT_EQ(Json(report.measurements.at(1)), Json::parse(R"({"step": "import",
      "collective": "all_reduce", "bytes": 4000000, "count": 1000000, "type": "float", "op": "sum",
      "in_place": true, "ranks": [0, 1, 2, 3], "rank_time_us": [], "time_us": 200.0, "algbw": 20.0,
      "busbw": 30.0, "wrong": 0, "iterations": 20, "source": "log:7"})"));
}

TEST(Import, InfersOnlyACollectiveThatTheColumnsSingleOut) {
  for (const auto& [row, name] : std::map<std::string, std::string>{
           {"4000000 250000 float none -1 100 40 30 0 100 40 30 0", "all_gather"},
           {"4000000 250000 float none -1 100 40 30 0 100 40 30 N/A", "alltoall"},
           {"4000000 250000 float sum -1 100 40 30 0 100 40 30 0", "reduce_scatter"},
           {"4000000 1000000 float sum -1 100 40 40 0 100 40 40 N/A", "sendrecv"},
           {"4000000 1000000 float sum 2 100 40 40 0 100 40 40 0", "reduce"},
           {"4000000 1000000 float none 0 100 40 40 0 100 40 40 0", "broadcast"},
           {"4000000 250000 float none 0 100 40 30 0 100 40 30 0", "unknown"},
           {"4000000 250000 float none -1 100 40 30 N/A 100 40 30 N/A", "unknown"}}) {
    EXPECT_EQ(imported(kHeading + row).measurements.at(0).collective, name) << row;
  }
  const std::string rooted = "4000000 250000 float none 0 100 40 30 0 100 40 30 0";
  EXPECT_EQ(imported("+ mpirun ./scatter_perf\n" + kHeading + rooted).measurements.at(0).collective,
            "scatter");
}

TEST(Import, AWrongCountIsAFindingButTheOldErrorIsNot) {
  const std::string old_row = "8 2 float sum 20.0 0.00 0.00 2e+00 20.0 0.00 0.00 1e-07\n";
  for (const std::string columns : {"# size count type redop time algbw busbw error\n", ""}) {
    const Report old = imported(columns + old_row + kLogFooter);
    EXPECT_THAT(old.findings, IsEmpty());
    EXPECT_EQ(old.measurements.at(0).wrong, std::nullopt);
  }
  const Report wrong = imported(
      kHeading + "8 2 float sum -1 20.0 0.00 0.00 0 20.0 0.00 0.00 1.5e+06\n" + kLogFooter);
  ASSERT_THAT(ids_of(wrong), ElementsAre("log_wrong_data"));
  EXPECT_EQ(wrong.findings[0].evidence["wrong"], 1500000);
  EXPECT_THAT(ids_of(imported(old_row +
                              "# Out of bounds values : 1 FAILED\n# Avg bus bandwidth : 1 FAILED")),
              ElementsAre("log_wrong_data", "log_below_minimum"));
}

TEST(Import, ABandwidthPrintedAsZeroComesFromTheTime) {
  const Report report = imported(kHeading + "8 2 float sum -1 20.0 0.00 0.00 0\n" + kRow);
  EXPECT_DOUBLE_EQ(report.measurements.at(0).busbw, 0.0006);
}

TEST(Import, TakesTheBackendAndItsVersionFromTheHeading) {
  for (const auto& [heading, backend] : std::map<std::string, BackendKind>{
           {"# nccl-tests version 2.17.8 nccl-headers=22707 nccl-library=22809\n",
            BackendKind::kNccl},
           {"RCCL version : 2.28.9-HEAD:1a2b3c\n", BackendKind::kRccl},
           {"# nccl-diag version 1.0.0 backend=cpu library=2.28.9\n", BackendKind::kCpu}}) {
    const Report report =
        imported((heading[0] == '#' ? heading + kHeading : kHeading + heading) + kRow);
    EXPECT_EQ(report.run.backend, backend);
    EXPECT_EQ(report.run.libraries.at(0).version, "2.28.9");
    EXPECT_EQ(report.nodes.at(0).gpus.empty(), backend == BackendKind::kCpu);
  }
}

TEST(Import, PassesOverOptionalColumns) {
  for (const std::string row :
       {"4000000 1000000 float sum -1 100 40 60 0 200 20 30 0 2026-01-31 12:00:00\n",
        "4000000 1000000 float sum -1 100 40 60 0 200 20 30 0 RING SIMPLE 16\n",
        "# size count type time algbw busbw #wrong i_min i_max i_p99 i_cv%\n"
        "4000000 1000000 float sum -1 100 40 60 0 9 9 9 1.5 200 20 30 0 9 9 9 1.5\n",
        "# size count type cputime algbw busbw #wrong\n"
        "4000000 1000000 float sum -1 3.5 40 60 0 3.5 20 30 0\n"}) {
    const Report report = imported(row + kLogFooter);
    EXPECT_THAT(report.findings, IsEmpty()) << row;
    EXPECT_EQ(report.measurements.at(1).time_us, 200) << row;
  }
}

TEST(Import, AFailedOrUnfinishedRunNeverPasses) {
  const Report cut = imported(kHeading + kRow);
  EXPECT_THAT(ids_of(cut), ElementsAre("log_unfinished"));
  EXPECT_EQ(verdict_of(cut), Verdict::kIncomplete);
  for (const std::string error : {"c: Test CUDA failure common.cu:9 'out of memory'",
                                  "mpirun noticed that process rank 2 exited on signal 11"}) {
    const Report failed = imported(kHeading + kRow + error + "\n" + kHeading + kRow + kLogFooter);
    ASSERT_THAT(ids_of(failed), ElementsAre("log_failed"));
    EXPECT_EQ(failed.findings[0].evidence["error"], error);
    EXPECT_THAT(nodes_to_drain(failed), IsEmpty());
    EXPECT_EQ(failed.measurements.size(), 4);
  }
  EXPECT_EQ(verdict_of(imported(kHeading + kLogFooter)), Verdict::kIncomplete);
}

TEST(Import, NamesEachDamagedRow) {
  for (const std::string row : {"4000000 1000000 float sum -1 100.0 40.00 60.00 0 200.0 20\n",
                                "4000000 1000000 float sum -1 100.0 40.00 60.00 0\n",
                                "4000000 1000000 float sum -1 100,0 40,00 60,00 0\n",
                                "4000000 1000000 float sum -1 100.0 nan inf 0\n",
                                "40000xx 1000000 float sum -1 100.0 40.00 60.00 0\n"}) {
    const Report report = imported(kHeading + kRow + row + kRow + kLogFooter);
    ASSERT_THAT(ids_of(report), ElementsAre("log_unread")) << row;
    EXPECT_EQ(report.coverage.not_tested.at(0).what, "log:8");
  }
}

TEST(Import, ReadsFoldersOnceAndNeverOverwritesALog) {
  const TempDir folder;
  const std::string log = folder.write("deep/er/a.log", kHeading + kRow + kLogFooter);
  folder.write("empty.log", "");
  const Report report = import::import_logs({folder.path(), log});
  EXPECT_EQ(report.measurements.size(), 2);
  EXPECT_THAT(ids_of(report), ElementsAre("log_unread"));
  EXPECT_THAT([&] { import::import_logs({folder.path()}, log); },
              testing::ThrowsMessage<InputError>(HasSubstr("overwrite")));
  EXPECT_THAT([] { imported("\x1f\x8b\x08"); },
              testing::ThrowsMessage<InputError>(HasSubstr("compressed")));
}

}  // namespace
}  // namespace diag::test
