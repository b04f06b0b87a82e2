#include "report/io.hpp"
#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag {
namespace {

Report report_with(Severity severity, bool finished) {
  Report report = start_report("run");
  report.run.finished = finished;
  report.findings.push_back({.id = "x", .severity = severity, .summary = "s", .action = "a"});
  return report;
}

TEST(Verdict, FollowsTheWorstFindingAndWhetherTheRunFinished) {
  EXPECT_EQ(verdict_of(report_with(Severity::kInfo, true)), Verdict::kPass);
  EXPECT_EQ(verdict_of(report_with(Severity::kWarn, true)), Verdict::kWarn);
  EXPECT_EQ(verdict_of(report_with(Severity::kWarn, false)), Verdict::kIncomplete);
  EXPECT_EQ(verdict_of(report_with(Severity::kFail, false)), Verdict::kFail);
  EXPECT_EQ(exit_code_of(report_with(Severity::kWarn, true)), 0);
  EXPECT_EQ(exit_code_of(report_with(Severity::kFail, true)), 1);
  EXPECT_EQ(exit_code_of(report_with(Severity::kInfo, false)), 3);
}

TEST(ReportFile, KeepsFiguresUnroundedAndUnknownsUnknown) {
  const test::TempDir folder;
  Report report = report_with(Severity::kWarn, true);
  report.findings[0].summary = "not UTF-8: \xff";
  report.measurements.push_back({.step = Step::kWorld, .collective = "reduce", .busbw = 1.0 / 3});
  write_report(report, folder / "report.json");
  const Report read = test::read_valid_report(folder / "report.json");
  EXPECT_EQ(read.measurements.at(0).busbw, 1.0 / 3);
  EXPECT_EQ(read.measurements.at(0).wrong, std::nullopt);
  EXPECT_EQ(read.findings.at(0).summary, "not UTF-8: \uFFFD");
}

TEST(ReportFile, NamesTheCauseWhenItCannotBeWritten) {
  EXPECT_THAT([] { write_report({}, "/no/such/folder/report.json"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("No such file")));
}

}  // namespace
}  // namespace diag
