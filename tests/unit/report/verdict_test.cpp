#include "report/verdict.hpp"

#include "support/support.hpp"

namespace diag {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Names = std::vector<std::string>;

Report three_nodes(std::vector<Finding> findings = {}, std::vector<Gap> gaps = {}) {
  return {.run = {.finished = true},
          .findings = std::move(findings),
          .coverage = {.not_tested = std::move(gaps)},
          .nodes = {{.name = "a"}, {.name = "b"}, {.name = "c"}}};
}

Finding found(Severity severity, Scope scope, const Names& nodes, Remedy remedy = Remedy::kDrain) {
  Finding finding{.id = "id", .severity = severity, .scope = scope, .remedy = remedy};
  for (const std::string& node : nodes) finding.suspects.push_back({node});
  return finding;
}

Gap gap(std::optional<Verdict> verdict, std::optional<Names> nodes = std::nullopt) {
  return {.what = "what", .reason = "why", .nodes = std::move(nodes), .verdict = verdict};
}

std::string verdicts_of_nodes(const Report& report) {
  std::string text;
  for (const auto& [node, verdict] : node_verdicts(report)) {
    text += (text.empty() ? "" : " ") + name_of(verdict);
  }
  return text;
}

TEST(Verdict, IsTheWorstOfFindingsAndGaps) {
  using enum Verdict;
  struct Case {
    Severity finding;
    std::optional<Verdict> gap;
    bool finished;
    Verdict verdict;
    int exit_code;
  };
  for (const Case& one : std::vector<Case>{{Severity::kInfo, {}, true, kPass, 0},
                                           {Severity::kInfo, kWarn, true, kWarn, 0},
                                           {Severity::kInfo, kIncomplete, true, kIncomplete, 3},
                                           {Severity::kInfo, {}, false, kIncomplete, 3},
                                           {Severity::kWarn, {}, true, kWarn, 0},
                                           {Severity::kWarn, kIncomplete, true, kIncomplete, 3},
                                           {Severity::kWarn, kWarn, false, kIncomplete, 3},
                                           {Severity::kFail, {}, true, kFail, 1},
                                           {Severity::kFail, kIncomplete, false, kFail, 1}}) {
    Report report = three_nodes({found(one.finding, Scope::kNode, {"a"})}, {gap(one.gap)});
    report.run.finished = one.finished;
    EXPECT_EQ(name_of(verdict_of(report)), name_of(one.verdict));
    EXPECT_EQ(exit_code_of(report), one.exit_code);
  }
}

TEST(NodeVerdicts, APartsFindingIsItsNodesAlone) {
  EXPECT_EQ(verdicts_of_nodes(three_nodes({found(Severity::kFail, Scope::kNic, {"a", "absent"}),
                                           found(Severity::kWarn, Scope::kGpu, {"a", "b"}),
                                           found(Severity::kInfo, Scope::kNode, {"c"})})),
            "fail warn pass");
}

TEST(NodeVerdicts, BystandersOnlyWarn) {
  EXPECT_EQ(verdicts_of_nodes(three_nodes({found(Severity::kFail, Scope::kPath, {"a", "b"})})),
            "warn warn pass");
  EXPECT_EQ(verdicts_of_nodes(three_nodes({found(Severity::kFail, Scope::kCluster, {})})),
            "warn warn warn");
}

TEST(NodeVerdicts, NodesThatShareAnErrorFailButAreNotDrained) {
  Report report = three_nodes({found(Severity::kFail, Scope::kCluster, {})});
  report.findings[0].nodes = {"a", "c"};
  EXPECT_EQ(verdicts_of_nodes(report), "fail pass fail");
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST(NodeVerdicts, OnlyAGapWithAVerdictLeavesNodesUntested) {
  const auto with = [](const Gap& one) { return verdicts_of_nodes(three_nodes({}, {one})); };
  EXPECT_EQ(with(gap(std::nullopt)), "pass pass pass");
  EXPECT_EQ(with(gap(Verdict::kWarn, Names{"b"})), "pass untested pass");
  EXPECT_EQ(with(gap(Verdict::kIncomplete)), "untested untested untested");
  EXPECT_EQ(with(gap(Verdict::kIncomplete, Names{})), "pass pass pass");
}

TEST(NodeVerdicts, AFaultStandsInAnUnfinishedRunAndNoNodePasses) {
  Report report = three_nodes(
      {found(Severity::kFail, Scope::kNode, {"a"}), found(Severity::kWarn, Scope::kNode, {"b"})});
  report.run.finished = false;
  EXPECT_EQ(verdicts_of_nodes(report), "fail untested untested");
}

TEST(NodesToDrain, NeedAFailureThatSinglesThemOutAndTakesThemOut) {
  for (const Severity severity : all_values<Severity>()) {
    for (const Remedy remedy : all_values<Remedy>()) {
      const Report report = three_nodes({found(severity, Scope::kGpu, {"b", "b"}, remedy),
                                         found(severity, Scope::kPath, {"a", "c"}, remedy)});
      if (severity == Severity::kFail && (remedy == Remedy::kDrain || remedy == Remedy::kReset)) {
        EXPECT_THAT(nodes_to_drain(report), ElementsAre("b"));
      } else {
        EXPECT_THAT(nodes_to_drain(report), IsEmpty()) << name_of(severity) << name_of(remedy);
      }
    }
  }
}

TEST(Widespread, IsMoreThanHalfAndMoreThanOne) {
  EXPECT_FALSE(is_widespread(1, 1));
  EXPECT_FALSE(is_widespread(2, 4));
  EXPECT_TRUE(is_widespread(2, 3));
}

}  // namespace
}  // namespace diag
