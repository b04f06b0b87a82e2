#include "render/standing.hpp"

#include "render/formats.hpp"
#include "render/readings.hpp"
#include "render/text.hpp"
#include "support/support.hpp"

namespace diag::render {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// It ran for the first minute of Unix time.
Report with_gap(std::optional<Verdict> verdict) {
  return {.run = {.command = "run",
                  .started_at = "1970-01-01T00:00:00Z",
                  .duration_s = 60,
                  .finished = true},
          .coverage = {.paths = TestedCount{1, 4},
                       .smallest_visible_loss = 0.04,
                       .not_tested = {{"windows", "too old"},
                                      {"GPU health", "no NVML", {{"b"}}, {}, verdict}}},
          .nodes = {{.name = "a"}, {.name = "b"}, {.name = "c"}}};
}

Report with_shared_error() {
  Report report = with_gap(std::nullopt);
  report.findings = {{.id = "shared",
                      .nodes = {{"a", "c"}},
                      .summary = "Wrong driver",
                      .action = "Mend it.",
                      .remedy = Remedy::kFixConfig}};
  return report;
}

TEST(Standing, TheTextLeadsWithTheGapThatBoundsTheVerdict) {
  EXPECT_EQ(render_text(with_gap(Verdict::kIncomplete)),
            R"(INCOMPLETE  no fault found, but 1 required check was not made (3 nodes, 60 s)
Tested 1 of 4 paths (25%); smallest visible loss 4%
Nodes: 1 untested (b), 2 pass

INCOMPLETE  Not tested: GPU health: no NVML
  Where     b

Not tested
  windows: too old
)");
  EXPECT_THAT(render_text(with_gap(Verdict::kWarn)),
              AllOf(StartsWith("WARN  no fault found, but 1 check was not made"),
                    HasSubstr("\nWARN  Not tested: GPU health")));
}

TEST(Standing, ThePageGivesThatGapAndTheCoverageBeforeTheFindings) {
  const std::string html = render_html(with_gap(Verdict::kIncomplete));
  EXPECT_THAT(html.substr(0, html.find("<h2>Findings")),
              AllOf(HasSubstr("incomplete</span> Not tested: GPU health: no NVML (b)"),
                    HasSubstr("1 of 4 paths (25%); smallest visible loss 4%")));
  EXPECT_THAT(html, AllOf(HasSubstr("untested</span> b<"), HasSubstr("pass</span> 2 nodes: a, c")));
}

TEST(Standing, JunitErrsForARequiredGapOnly) {
  EXPECT_THAT(render_junit(with_gap(Verdict::kIncomplete)),
              AllOf(HasSubstr(R"(tests="3" failures="0" errors="1" skipped="1")"),
                    HasSubstr(R"(<error message="no NVML">Where: b</error>)"),
                    HasSubstr(R"(<property name="node.b" value="untested"/>)"),
                    HasSubstr("1 of 4 paths (25%)")));
  const std::string warned = render_junit(with_gap(Verdict::kWarn));
  EXPECT_THAT(warned, HasSubstr(R"(errors="0" skipped="2")"));
  EXPECT_LT(warned.find("GPU health"), warned.find("windows"));
}

TEST(Standing, MetricsHaveEachNodesVerdictAndTheGaps) {
  EXPECT_THAT(render_prometheus(with_gap(Verdict::kIncomplete)),
              AllOf(HasSubstr(R"(nccl_diag_node_verdict{node="b",verdict="untested"} 1)"),
                    HasSubstr(R"(nccl_diag_gaps{verdict="incomplete"} 1)"),
                    HasSubstr("nccl_diag_smallest_visible_loss_ratio 0.04\n")));
}

TEST(Standing, EveryFormatHasTheRemedyAndTheNodesOfASharedError) {
  const Report report = with_shared_error();
  EXPECT_THAT(render_text(report), HasSubstr("Where     2 nodes: a, c\n  Remedy    fix_config"));
  EXPECT_THAT(render_html(report),
              HasSubstr("<dd>2 nodes: a, c</dd><dt>Remedy</dt><dd>fix_config"));
  EXPECT_THAT(render_junit(report), HasSubstr("Where: 2 nodes: a, c\nRemedy: fix_config"));
  const std::string labels =
      R"(id="shared",kind="slow",scope="cluster",severity="fail",remedy="fix_config"} 1)";
  EXPECT_THAT(render_prometheus(report), AllOf(HasSubstr("nccl_diag_finding{" + labels),
                                               HasSubstr(R"(affected{node="c",)" + labels)));
  EXPECT_EQ(render_suspects(report), "");
}

TEST(Standing, NoFaultOnThePageIsFoldedOrScrolledAway) {
  Report report = with_shared_error();
  report.findings.resize(40, Finding(report.findings[0]));
  EXPECT_THAT(render_html(report), AllOf(Not(HasSubstr(R"(<details class="finding">)")),
                                         HasSubstr("<h2>Findings</h2><details")));
}

TEST(Standing, NearlyAllPathsAreNotAll) {
  EXPECT_THAT(coverage_sentence({.paths = TestedCount{99999, 100000}}), HasSubstr("(99.9%)"));
}

TEST(SuspectsCaveats, SayWhenTheListMayLackANodeEvenBesideAFault) {
  Report report = with_shared_error();
  EXPECT_EQ(render_suspects_caveats(report, 60), "");
  report.coverage.not_tested[1].verdict = Verdict::kIncomplete;
  EXPECT_THAT(render_suspects_caveats(report, 60), HasSubstr("incomplete: 1 required check"));
  report.run.finished = false;
  EXPECT_THAT(render_suspects_caveats(report, 60), HasSubstr("unfinished"));
}

TEST(SuspectsCaveats, AReportIsOldAnHourAfterItsRunEnded) {
  Report report = with_gap(std::nullopt);
  EXPECT_EQ(render_suspects_caveats(report, 3659), "");
  EXPECT_THAT(render_suspects_caveats(report, 3660), HasSubstr("1 hour old"));
  EXPECT_THAT(render_text(report, {.now = 3 * 86400 + 60}), HasSubstr("3 days old"));
  report.run.started_at = "yesterday";
  EXPECT_THAT(render_suspects_caveats(report, 0), HasSubstr("age is unknown"));
}

TEST(Readings, WordErraticPartsASlowWorldAndNoise) {
  const auto worded = [](const char* evidence) {
    return readings_of({.evidence = Json::parse(evidence)});
  };
  const std::string low = "6 of its 12 readings were low, against 0 of 36 elsewhere";
  const std::string share = "46% of the healthy rate in effect, and 30% at its lowest";
  const std::string erratic = R"({"probe": "link", "low_readings": 6, "readings": 12, "share": 0.46,
      "lowest_share": 0.3, "other_low_readings": 0, "other_readings": 36)";
  EXPECT_THAT(worded((erratic + "}").c_str()), ElementsAre(low, share));
  EXPECT_THAT(worded((erratic + R"(, "retransmitted_share": 0.048})").c_str()),
              ElementsAre(low, share, "4.8% of its packets were sent again"));
  EXPECT_THAT(worded(R"({"busbw": 4.5, "predicted_busbw": 45, "share": 0.1})"),
              ElementsAre("4.5 GB/s, against 45 predicted from the pairs (10%)"));
  EXPECT_THAT(worded(R"({"smallest_visible_loss": 0.3})"),
              ElementsAre("a loss under 30% could hide in the noise"));
}

}  // namespace
}  // namespace diag::render
