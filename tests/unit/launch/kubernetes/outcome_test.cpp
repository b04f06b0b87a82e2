#include "launch/kubernetes/outcome.hpp"

#include <algorithm>

#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag::launch {
namespace {

using testing::HasSubstr;

Finding lost(const std::string& node) {
  return {.id = "lost",
          .kind = Kind::kLost,
          .scope = Scope::kNode,
          .suspects = {{node}},
          .summary = node + " was lost",
          .action = "Drain it."};
}

TEST(PlaceOnPods, AMissingPodIsNamedByIndexAndBlamesNoNode) {
  const Placement placement =
      place_on_pods({.count = 3, .job = "job"}, {{0, "job-0-a", "n0"}, {2, "job-2-c", "n2"}});
  ASSERT_EQ(placement.hosts.size(), 2);
  EXPECT_EQ(placement.hosts[1].name, "job-2");
  EXPECT_EQ(placement.hosts[1].node, "n2");
  EXPECT_FALSE(placement.forward_environment);
  ASSERT_EQ(placement.findings.size(), 1);
  EXPECT_THAT(placement.findings[0].summary, HasSubstr("pod 1 (job-1)"));
  EXPECT_TRUE(placement.findings[0].suspects.empty());

  Report report = start_report("run");
  report.findings = placement.findings;
  report.coverage.not_tested = placement.not_tested;
  test::expect_valid(report);
  EXPECT_EQ(verdict_of(report), Verdict::kFail);
}

TEST(NamePods, ADeletedPodIsNoReasonToDrainItsNode) {
  Report report = start_report("run");
  report.findings = {lost("n1"), lost("n2")};
  name_pods(report, {{1, "job-1-b", "n1", true}, {2, "job-2-c", "n2", false}});
  EXPECT_EQ(report.findings[0].summary, "Kubernetes stopped pod job-1-b on n1");
  EXPECT_THAT(report.findings[0].action, HasSubstr("before suspecting the node"));
  EXPECT_EQ(report.findings[1].action, "Drain it.");
  EXPECT_EQ(report.findings[1].evidence["pods"][0], "job-2-c");
  test::expect_valid(report);
}

TEST(LogLine, GivesUpDetailButNeverAFinding) {
  Report report = start_report("run");
  report.findings = {lost("n0"), lost("n1")};
  report.findings[0].evidence["log"] = std::string(5000, 'x');
  for (int rank = 0; rank < 100; ++rank) {
    report.nodes.push_back({.name = fmt::format("n{}", rank)});
    report.ranks.push_back({rank, report.nodes.back().name});
  }
  report.measurements.assign(
      300, {.step = Step::kWorld, .collective = "all_reduce", .type = "float", .ranks = {0, 1}});

  const test::TempDir dir;
  for (const auto& [limit, left_out] : std::vector<std::pair<size_t, std::string>>{
           {1000000, ""},
           {30000, R"(["measurements"])"},
           {8000, R"(["measurements","nodes","ranks"])"},
           {3000, R"(["measurements","nodes","ranks","evidence"])"}}) {
    const std::string line = log_line_of(report, "/report/r.json", limit);
    EXPECT_LE(line.size(), limit);
    EXPECT_EQ(line.find('\n'), line.size() - 1);
    const Report read = test::read_valid_report(dir.write("line.json", line));
    EXPECT_EQ(verdict_of(read), Verdict::kFail);
    EXPECT_EQ(test::findings_of(read, Severity::kFail).size(), 2);
    if (left_out.empty()) {
      EXPECT_EQ(read.measurements.size(), 300);
      continue;
    }
    EXPECT_EQ(dump(read.findings.back().evidence["left_out"]), left_out);
    EXPECT_THAT(read.findings.back().action, HasSubstr("/report/r.json"));
  }
}

TEST(TerminationMessage, StartsWithTheVerdictAndFitsTheKubeletsLimit) {
  Report report = start_report("run");
  for (int i = 0; i < 500; ++i) report.findings.push_back(lost(fmt::format("n{}", i)));
  report.findings[1].summary = "two\nlines";
  for (int i = 0; i < 3000; ++i) report.findings[1].summary += "é";
  const std::string message = termination_message_of(report);
  EXPECT_LE(message.size(), kLongestTerminationMessageBytes);
  EXPECT_TRUE(message.starts_with("fail: ")) << message;
  EXPECT_THAT(message, HasSubstr("n2 was lost"));
  const auto shown = std::count(message.begin(), message.end(), '\n') - 2;
  EXPECT_THAT(message, HasSubstr(fmt::format("\n{} more findings", 500 - shown)));
  EXPECT_NO_THROW(Json(message).dump()) << "it must stay UTF-8";
}

}  // namespace
}  // namespace diag::launch
