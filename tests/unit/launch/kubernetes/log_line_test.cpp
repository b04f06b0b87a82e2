#include "launch/kubernetes/log_line.hpp"

#include "compare/compare.hpp"
#include "report/read.hpp"
#include "support/support.hpp"

namespace diag::launch {
namespace {

// Eight nodes of four GPUs, probed in three rounds and swept at four sizes.
Report probed_cluster(double busbw) {
  constexpr int kRanks = 32;
  Report report = start_report("run");
  report.run.finished = true;
  const auto timed = [&](Step step, const char* collective, uint64_t bytes,
                         const std::vector<int>& ranks, int round) {
    const double time_us = bytes / 1e3 / busbw;
    report.measurements.push_back({.step = step,
                                   .round = round,
                                   .collective = collective,
                                   .bytes = bytes,
                                   .ranks = ranks,
                                   .rank_time_us = std::vector(ranks.size(), time_us),
                                   .time_us = time_us,
                                   .busbw = busbw});
  };
  std::vector<int> world;
  for (int rank = 0; rank < kRanks; ++rank) {
    if (rank % 4 == 0) report.nodes.push_back({.name = fmt::format("n{}", rank / 4)});
    report.nodes.back().gpus.push_back({.pci = "1b", .uuid = std::string(500, 'u')});
    report.ranks.push_back({rank, report.nodes.back().name, {"mlx5_0"}, rank % 4});
    world.push_back(rank);
    for (const int round : {1, 2, 3}) {
      timed(Step::kRail, "broadcast", 1 << 28, {rank, (rank + 4 * round) % kRanks}, round);
    }
  }
  for (const int shift : {24, 26, 28, 30}) timed(Step::kWorld, "all_reduce", 1 << shift, world, 4);
  return report;
}

TEST(LogLine, AReportThatFitsIsWholeAndGainsNoWarning) {
  Report report = probed_cluster(48);
  const std::string whole = to_json_text(report, JsonLayout::kOneLine);
  EXPECT_EQ(fit_to_log_line(report, "-"), whole);
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
}

TEST(LogLine, GivesUpDetailButNoGapVerdictOrSuspect) {
  const test::TempDir dir;
  for (const Severity severity : all_values<Severity>()) {
    Report whole = probed_cluster(48);
    whole.findings = {{.id = "x",
                       .severity = severity,
                       .scope = Scope::kNode,
                       .suspects = {{"n1"}},
                       .summary = "s",
                       .evidence = {{"log", std::string(3000, 'x')}},
                       .action = "a",
                       .remedy = Remedy::kDrain}};
    whole.coverage.not_tested = {{"what", "why", {{"n2"}}, {}, Verdict::kIncomplete}};
    std::string line;
    for (size_t limit = 36000; limit > 2000; limit = limit * 2 / 3) {
      Report report = whole;
      line = fit_to_log_line(report, "/report/r.json", limit);
      EXPECT_LE(line.size(), limit);
      EXPECT_EQ(line.find('\n'), line.size() - 1);
      const Report read = parse_report(line, "log");
      EXPECT_EQ(verdict_of(read), verdict_of(whole));
      EXPECT_EQ(node_verdicts(read), node_verdicts(whole));
      EXPECT_EQ(nodes_to_drain(read), nodes_to_drain(whole));
      EXPECT_EQ(read.coverage.not_tested, whole.coverage.not_tested);
      EXPECT_THAT(read.findings.at(1).action, testing::HasSubstr("/report/r.json"));
    }
    test::read_valid_report(dir.write("line.json", line));
  }
}

TEST(LogLine, SummariesOfEachNodeStillShowARegressionAndEveryCopyWarns) {
  const auto logged = [](double busbw) {
    Report report = probed_cluster(busbw);
    Report read = parse_report(fit_to_log_line(report, "-", 12000), "log");
    EXPECT_THAT(read.findings.at(0).summary, testing::HasSubstr("most probes"));
    EXPECT_EQ(verdict_of(read), Verdict::kWarn);
    EXPECT_EQ(verdict_of(report), Verdict::kWarn);
    EXPECT_EQ(report.measurements.size(), 100);
    return read;
  };
  const Report old = logged(48);
  test::expect_valid(old);
  EXPECT_EQ(exit_code_of(compare::compare(old, logged(47.5), 0.05)), 0);
  EXPECT_EQ(compare::compare(old, logged(43), 0.05).findings.size(), 2);
}

}  // namespace
}  // namespace diag::launch
