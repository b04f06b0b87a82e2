#include "compare/compare.hpp"
#include "logs.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

Report real_log(const std::string& name) {
  // Under a neutral name, so that the collective has to come from the log itself.
  return imported(read_text(kSharedData / "nccl-tests-logs" / (name + ".log"), 1 << 20));
}

struct RealLog {
  const char* name;
  size_t measurements;
  size_t ranks;
  const char* collective;  // of the last measurement, as is the bandwidth
  double busbw;
  Verdict verdict = Verdict::kPass;
};

TEST(RealLogs, EachGivesItsRowsAndItsVerdict) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<RealLog> logs = {
      {"b200-gke-roce-16rank", 48, 16, "all_gather", 259.25},
      {"b200-nthread8-half-one-row", 2, 8, "all_reduce", 406.30},
      {"gh200-slingshot-indented-a", 50, 8, "all_reduce", 123.11},
      {"gh200-slingshot-indented-b", 50, 8, "all_reduce", 5.41},
      {"h100-10node-80rank-five-tests", 100, 80, "sendrecv", 15.23},
      {"h100-alltoall-failed-then-sendrecv-slow-scinot", 20, 8, "sendrecv", 1.08, Verdict::kFail},
      {"h100-many-ranks-failed", 0, 16, "", 0, Verdict::kFail},
      {"h100-reducing-maxbytes", 12, 4, "sendrecv", 39.23},
      {"h100-tcpxo-table-only", 62, 0, "all_gather", 188.90},
      {"h100-truncated", 0, 8, "", 0, Verdict::kIncomplete},
      {"h200-64rank-inside-mlperf-log", 2, 64, "all_reduce", 238.74},
      {"h200-gke-roce-mpijob", 48, 2, "all_reduce", 31.88},
      {"old-a100-allgather", 68, 8, "all_gather", 230.07},
      {"old-a100-allreduce", 68, 8, "all_reduce", 235.03},
      {"old-a100-alltoall", 68, 8, "alltoall", 226.16},
      {"old-a100-broadcast", 68, 8, "broadcast", 234.70},
      {"old-a100-efa-tagoutput-info", 60, 16, "all_reduce", 43.72},
      {"old-a100-reduce", 68, 8, "reduce", 228.83},
      {"old-a100pcie-outofplace-only-patched", 2, 8, "all_reduce", 14.95},
      {"old-k80-2rank", 22, 2, "unknown", 0.61},
      {"t4-efa-tagoutput-info", 62, 2, "all_reduce", 3.12},
      {"v100-no-mpi-four-copies-info", 224, 4, "all_reduce", 0.00, Verdict::kIncomplete},
  };
  for (const RealLog& log : logs) {
    SCOPED_TRACE(log.name);
    const Report report = real_log(log.name);
    EXPECT_EQ(verdict_of(report), log.verdict) << Json(report.findings);
    EXPECT_EQ(report.ranks.size(), log.ranks);
    ASSERT_EQ(report.measurements.size(), log.measurements);
    if (log.measurements == 0) continue;
    EXPECT_EQ(report.measurements.back().collective, log.collective);
    EXPECT_EQ(report.measurements.back().busbw, log.busbw);
  }
  expect_valid(import::import_logs({kSharedData / "nccl-tests-logs"}));
}

TEST(RealLogs, FourCopiesWithoutMpiAreNotFourRanks) {
  SKIP_WITHOUT_SHARED_DATA();
  EXPECT_THAT(ids_of(real_log("v100-no-mpi-four-copies-info")),
              testing::ElementsAre("log_separate_copies"));
}

TEST(RealLogs, SlingshotWithoutItsPluginIsARegression) {
  SKIP_WITHOUT_SHARED_DATA();
  const Report with = real_log("gh200-slingshot-indented-a");
  const Report without = real_log("gh200-slingshot-indented-b");
  const compare::Comparison comparison =
      compare::compare(with, without, compare::kDefaultTolerance);
  ASSERT_EQ(comparison.findings.size(), 1);
  EXPECT_THAT(comparison.findings[0].summary, testing::HasSubstr("96% less bandwidth"));
  EXPECT_EQ(exit_code_of(compare::compare(without, with, compare::kDefaultTolerance)), 0);
}

}  // namespace
}  // namespace diag::test
