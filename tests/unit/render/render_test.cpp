#include <set>

#include "base/text.hpp"
#include "render/charts.hpp"
#include "render/formats.hpp"
#include "render/text.hpp"
#include "support/support.hpp"

namespace diag::render {
namespace {

using testing::HasSubstr;
using testing::Not;

// Two rails, on each of which a node sends to the next at 48 GB/s.
Report ring(int nodes) {
  Report report = start_report("run");
  report.run.finished = true;
  for (int rank = 0; rank < 2 * nodes; ++rank) {
    const std::string node = fmt::format("n{}", rank / 2);
    if (rank % 2 == 0)
      report.nodes.push_back({.name = node, .gpus = {{.pci = "1b", .numa_node = 0}}});
    report.ranks.push_back({.rank = rank, .node = node, .local_rank = rank % 2});
    report.measurements.push_back({.step = Step::kRail,
                                   .collective = "broadcast",
                                   .ranks = {rank, (rank + 2) % (2 * nodes)},
                                   .busbw = 48,
                                   .expected_busbw = 50});
  }
  return report;
}

Finding fault(Scope scope, const std::vector<std::string>& nodes,
              Severity severity = Severity::kFail) {
  Finding finding{.id = "id",
                  .severity = severity,
                  .scope = scope,
                  .summary = "It is slow",
                  .evidence = {{"busbw", 1.0 / 3}, {"reference_busbw", 48}, {"probe", "link"}},
                  .action = "Drain it.",
                  .remedy = Remedy::kDrain};
  for (const std::string& node : nodes) finding.suspects.push_back({.node = node});
  return finding;
}

TEST(Text, GivesVerdictFindingsBandwidthAndGapsInThatOrder) {
  Report report = ring(4);
  report.measurements[0].busbw = 20;
  report.findings = {fault(Scope::kNic, {"n1"})};
  report.findings[0].suspects[0].nic = "mlx5_0";
  report.coverage = {.paths = TestedCount{8, 12}, .not_tested = {{"windows", "too old"}}};
  EXPECT_EQ(render_text(report), R"(FAIL  1 fault found (4 nodes, 8 ranks, 0 s)
Tested 8 of 12 paths (66.7%)
Nodes: 1 fail (n1), 3 pass
Nodes to drain: n1

FAIL  It is slow [id]
  Where     n1 (NIC mlx5_0)
  Evidence  0.3333 GB/s, against 48 on its peers
  Remedy    drain
  Action    Drain it.

Bus bandwidth, GB/s                   median    lowest  expected
  rail one-way, 2 ranks on 2 nodes        48        20  50 (96%)

Not tested
  windows: too old
)");
  EXPECT_THAT(render_text(report, {.colour = true}), testing::StartsWith("\x1b[1;31mFAIL\x1b[0m"));
}

TEST(Text, AHealthyClusterOfAnySizeFitsOneScreen) {
  Report report = ring(500);
  report.run.machine_type = std::string(80, 'm');
  report.coverage = {.nodes = TestedCount{1024, 1024},
                     .nics = TestedCount{8192, 8192},
                     .paths = TestedCount{12288, 4190208},
                     .smallest_visible_loss = 0.0412};
  for (int i = 0; i < 50; ++i) {
    report.findings.push_back(fault(Scope::kNode, {"n1"}, Severity::kInfo));
    report.coverage.not_tested.push_back({"what", std::to_string(i)});
    report.measurements.push_back({.step = Step::kWorld, .collective = std::to_string(i)});
  }
  const std::string text = render_text(report, {.now = std::time(nullptr) + 7200});
  for (const std::string& line : split(text, "\n")) EXPECT_LE(line.size(), 100) << line;
  EXPECT_THAT(text, testing::StartsWith("PASS"));
  EXPECT_THAT(text, HasSubstr("rail one-way"));
  EXPECT_LE(std::ranges::count(text, '\n'), 24);
}

TEST(Text, GivesThreeReadingsWithin100ColumnsAndTheRestWhenVerbose) {
  Report report = ring(4);
  std::string words;
  for (int i = 0; i < 200; ++i) words += "wörd ";
  report.findings = {fault(Scope::kNic, {std::string(300, 'n')})};
  Finding& finding = report.findings[0];
  finding.summary = finding.action = words;
  finding.evidence.update(
      {{"retry", {{"cure", "NCCL_X=0"}}}, {"readings", 6}, {"error", "it broke"}});
  report.coverage.not_tested = {{words, words}};
  for (const bool verbose : {false, true}) {
    const std::string text = render_text(report, {.verbose = verbose});
    for (const std::string& line : split(text, "\n")) EXPECT_LE(line.size(), 100) << line;
    EXPECT_EQ(contains(text, "probe: link"), verbose);
  }
  EXPECT_THAT(render_text(report), HasSubstr(R"(
  Evidence  0.3333 GB/s, against 48 on its peers
            it broke
            passes with NCCL_X=0
  Remedy    )"));
}

TEST(Text, SaysNothingOfWhatOneNodeCannotHave) {
  Report report = ring(1);
  for (Measurement& measurement : report.measurements) measurement.expected_busbw.reset();
  report.coverage = {.nodes = TestedCount{1, 1}, .nics = TestedCount{0, 1}};
  EXPECT_THAT(render_text(report), Not(testing::ContainsRegex("1 nodes|NIC|unknown|expected")));
}

TEST(Suspects, AreOnlyTheNodesThatAFaultSinglesOut) {
  Report report = ring(8);
  report.findings = {fault(Scope::kNic, {"n3"}),       fault(Scope::kGpu, {"n3"}),
                     fault(Scope::kNode, {"n0"}),      fault(Scope::kPath, {"n1", "n2"}),
                     fault(Scope::kRail, {"n4"}),      fault(Scope::kNic, {"n5"}, Severity::kWarn),
                     fault(Scope::kNode, {"-l a,*\n"})};
  report.findings.push_back(fault(Scope::kNode, {"n6"}));
  report.findings.back().remedy = Remedy::kFixConfig;
  EXPECT_EQ(render_suspects(report), "\\x2dl\\x20a\\x2c\\x2a\\x0a\nn0\nn3\n");
}

TEST(Formats, HostileTextStaysText) {
  const std::string hostile = "</script><img src=x>\"'&\\\n\x1b[2J\u009b\uFFFF";
  Report report = ring(2);
  report.nodes[0].name = report.ranks[0].node = report.nodes[0].gpus[0].pci = hostile;
  report.run.started_at = hostile;
  report.run.machine_type = hostile;
  report.findings = {fault(Scope::kNode, {hostile})};
  Finding& finding = report.findings[0];
  finding.id = finding.summary = finding.action = hostile;
  finding.evidence[hostile] = {hostile};
  finding.nodes = {hostile, hostile};
  report.coverage.not_tested = {{hostile, hostile},
                                {hostile, hostile, finding.nodes, {}, Verdict::kIncomplete}};
  report.measurements.push_back({.step = Step::kImport,
                                 .collective = hostile,
                                 .bytes = 8,
                                 .type = hostile,
                                 .ranks = {0, 2},
                                 .rank_time_us = {1, 2}});
  const std::string html = render_html(report);
  const std::string junit = render_junit(report);
  const std::string metrics = render_prometheus(report);
  for (const auto& text : {html, junit, metrics, render_text(report, {.now = 0}),
                           render_suspects_caveats(report, 0)}) {
    EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\u009b"))));
  }
  EXPECT_THAT(html, Not(HasSubstr("<img")));
  EXPECT_THAT(junit, Not(testing::AnyOf(HasSubstr("<img"), HasSubstr("\uFFFF"))));
  EXPECT_THAT(metrics, HasSubstr(R"(drain{node="</script><img src=x>\"'&\\\\x0a\\x1b[2J)"));
}

TEST(Junit, FailsForAFaultAndErrsForAnUnfinishedRun) {
  Report report = ring(2);
  report.findings = {fault(Scope::kNic, {"n1"}, Severity::kWarn)};
  EXPECT_THAT(render_junit(report), HasSubstr(R"(tests="2" failures="0" errors="0" skipped="0")"));
  report.findings.push_back(fault(Scope::kNic, {"n0"}));
  report.run.finished = false;
  const std::string junit = render_junit(report);
  EXPECT_THAT(junit, HasSubstr(R"(tests="3" failures="1" errors="1")"));
  EXPECT_THAT(junit, HasSubstr(R"(name="id: n0"><failure type="slow" message="It is slow">)"));
}

TEST(Prometheus, HasBaseUnitsAndNoSeriesTwice) {
  Report report = ring(2);
  report.run.started_at = "1970-01-02T00:00:00Z";
  report.findings = {fault(Scope::kNic, {"n1"}), fault(Scope::kNic, {"n1"})};
  const std::vector<std::string> lines = split(render_prometheus(report), "\n");
  EXPECT_EQ(std::set(lines.begin(), lines.end()).size(), lines.size());
  EXPECT_THAT(
      lines,
      testing::IsSupersetOf(
          {R"(nccl_diag_verdict{verdict="fail"} 1)", R"(nccl_diag_findings{severity="fail"} 2)",
           "nccl_diag_start_time_seconds 86400",
           R"(nccl_diag_busbw_bytes_per_second{step="rail",operation="one-way",ranks="2",nodes="2"} 48000000000)"}));
}

TEST(HeatMaps, PutEachSideOfABoundaryTogetherAndMarkOnlyWhatWasTested) {
  Report report = ring(4);
  report.measurements[1].busbw = 7;
  report.findings = {fault(Scope::kBoundary, {}), fault(Scope::kPath, {"n0", "n2"})};
  report.findings[0].groups = std::vector<std::vector<std::string>>{{"n0", "n2"}, {"n1", "n3"}};
  report.findings[1].kind = Kind::kUnreachable;
  report.findings[1].suspects[0].rank = 1;
  const Json data = heat_maps(report);
  EXPECT_EQ(data["nodes"], Json::array({"n0", "n2", "n1", "n3"}));
  EXPECT_EQ(data["dividers"], Json::array({2}));
  ASSERT_EQ(data["maps"].size(), 2);
  EXPECT_EQ(data["maps"][0]["failed"], Json::array());
  EXPECT_EQ(data["maps"][1]["cells"], Json::array({0, 2, 7, 1, 3, 48, 2, 1, 48, 3, 0, 48}));
  EXPECT_EQ(data["maps"][1]["failed"], Json::array({0, 1, 1, 0}));
  report.findings[1].scope = Scope::kNic;
  report.findings[1].suspects.resize(1);
  EXPECT_EQ(heat_maps(report)["maps"][1]["failed"], Json::array({0, 0}));
}

TEST(Html, DrawsAlikeNodesOnceAndASuspectApart) {
  Report report = ring(4);
  report.findings = {fault(Scope::kGpu, {"n2"})};
  report.findings[0].suspects[0].gpu = "1b";
  const std::string html = render_html(report);
  EXPECT_THAT(html, HasSubstr("3 nodes: n0, n1, n3</summary>"));
  EXPECT_THAT(html, HasSubstr("GPU 1b (suspect)"));
  EXPECT_THAT(html, Not(HasSubstr("://")));
}

}  // namespace
}  // namespace diag::render
