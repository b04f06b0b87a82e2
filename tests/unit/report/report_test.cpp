#include "report/io.hpp"
#include "support/support.hpp"

namespace diag {
namespace {

Report report_with(Severity severity, bool finished) {
  Report report = start_report("run");
  report.run.finished = finished;
  report.findings.push_back({.id = "x", .severity = severity, .summary = "s", .action = "a"});
  return report;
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

TEST(ReportFile, ASearchForAPassingVerdictFindsOnlyTheRunsOwn) {
  Report report = report_with(Severity::kFail, true);
  report.findings[0].nodes = {"a"};
  report.nodes = {{.name = "a"}, {.name = "b"}};
  report.coverage.not_tested = {
      {.what = "w", .reason = "r", .nodes = {{"a"}}, .verdict = Verdict::kWarn}};
  const std::string text = to_json_text(report);
  EXPECT_THAT(text, testing::HasSubstr(R"("verdict":"fail")"));
  EXPECT_THAT(text, testing::Not(testing::ContainsRegex(R"-("verdict":"(pass|warn)")-")));
  EXPECT_EQ(Json::parse(text)["nodes"][1]["verdict"], "pass");
}

TEST(ReportFile, NamesTheCauseWhenItCannotBeWritten) {
  EXPECT_THAT([] { write_report({}, "/no/such/folder/report.json"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("No such file")));
}

}  // namespace
}  // namespace diag
