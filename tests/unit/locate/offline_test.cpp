#include "locate/offline.hpp"

#include "locate/search/pairing.hpp"
#include "scenario.hpp"

namespace diag::test {
namespace {

using locate::near_and_far;
using locate::Pair;
using locate::round_robin;
using locate::rounds_for_all_pairs;

std::string node_name(int index) { return std::string(1, static_cast<char>('a' + index)); }

// Two sizes, out of place and in place, for each pair whose rate is not 0.
Report all_pairs(int nodes, const std::function<double(int, int)>& busbw) {
  Report report;
  for (int a = 0; a < nodes; ++a) {
    report.ranks.push_back({.rank = a, .node = node_name(a)});
    for (int b = a + 1; b < nodes; ++b) {
      for (int row = 0; row < 4 && busbw(a, b) > 0; ++row) {
        report.measurements.push_back({.step = Step::kImport,
                                       .collective = "alltoall",
                                       .bytes = row < 2 ? 1024U : 1U << 30,
                                       .ranks = {a, b},
                                       .busbw = row < 2 ? 0.1 : busbw(a, b)});
      }
    }
  }
  return report;
}

locate::FailedRun failed_run(int a, int b, const std::string& error = "network error") {
  return {{node_name(a), node_name(b)}, "alltoall", error, "pair.log:9"};
}

std::vector<Finding> findings_of(const Report& report,
                                 const std::vector<locate::FailedRun>& failed = {}) {
  return locate::diagnose_offline(report, failed).findings;
}

TEST(Recorded, TiersAreNoFault) {
  const Report report =
      all_pairs(10, [](int a, int b) { return a < 8 && a / 2 == b / 2 ? 44 : 39.5; });
  EXPECT_THAT(briefs(findings_of(report), Severity::kInfo), IsEmpty());
}

TEST(Recorded, PathsThatShareANodeDoNotBlameIt) {
  const Report report = all_pairs(10, [](int a, int b) {
    return a == 0 && b < 4 ? 1 : a == 5 && b > 6 ? 0 : 13.5;
  });
  const std::vector<Finding> findings = findings_of(
      report, {failed_run(5, 7), failed_run(7, 5), failed_run(5, 8), failed_run(5, 9, "")});
  ASSERT_THAT(briefs(findings),
              ElementsAre("fail slow_path a b", "fail slow_path a c", "fail slow_path a d",
                          "fail unreachable_path f h", "fail unreachable_path f i",
                          "fail unreachable_path f j"));
  EXPECT_EQ(findings[3].evidence["failed_runs"], 2);
  EXPECT_EQ(findings[5].kind, Kind::kHang);
}

TEST(Recorded, ABoundaryIsFoundThoughMostReadingsAreFaulty) {
  const auto rate = [](int a, int b) { return a == 0 && b == 1 ? 0 : a % 2 == b % 2 ? 23.6 : 6; };
  const std::vector<Finding> findings = findings_of(all_pairs(7, rate), {failed_run(0, 1)});
  ASSERT_THAT(briefs(findings), ElementsAre("fail slow_boundary", "fail unreachable_path a b"));
  EXPECT_THAT(*findings[0].groups,
              ElementsAre(ElementsAre("a", "c", "e", "g"), ElementsAre("b", "d", "f")));
}

TEST(Recorded, TwoNodesThatAreFineTogetherAreAGroup) {
  const Report report = all_pairs(12, [](int a, int b) { return (a < 2) == (b < 2) ? 20 : 10; });
  EXPECT_THAT(briefs(findings_of(report)), ElementsAre("fail slow_boundary"));
}

TEST(Recorded, ASlowNodeTakesItsUnfinishedRunsWithIt) {
  const Report report = all_pairs(6, [](int a, int b) { return a == 0 ? (b == 5 ? 0 : 2) : 20; });
  const std::vector<Finding> findings = findings_of(report, {failed_run(0, 5, "")});
  ASSERT_THAT(briefs(findings), ElementsAre("fail slow_node a"));
  EXPECT_EQ(findings[0].evidence["share"], 0.1);
  EXPECT_EQ(findings[0].evidence["failed_runs"], 1);
}

TEST(Recorded, ANodeThatFailsNearlyAlwaysIsOneFinding) {
  std::vector<locate::FailedRun> failed;
  for (int b = 2; b < 8; ++b) failed.push_back(failed_run(0, b));
  const Report report = all_pairs(8, [](int a, int b) { return a == 0 && b > 1 ? 0 : 20; });
  const std::vector<Finding> findings = findings_of(report, failed);
  ASSERT_THAT(briefs(findings), ElementsAre("fail unreachable_node a"));
  EXPECT_EQ(findings[0].evidence["failed_runs"], 6);
}

TEST(Recorded, DisjointPairsCannotBeToldApart) {
  const Report report = all_pairs(8, [](int a, int b) {
    return (a ^ 1) != b ? 0 : a == 2 ? 5 : a == 6 ? 0 : 20;
  });
  const std::vector<Finding> findings = findings_of(report, {failed_run(6, 7)});
  ASSERT_THAT(briefs(findings), ElementsAre("fail slow_path c d", "fail unreachable_path g h"));
  EXPECT_THAT(findings[0].summary, HasSubstr("cannot be told apart"));
}

TEST(Recorded, FailuresAloneAreNeverDropped) {
  EXPECT_THAT(briefs(findings_of({}, {failed_run(0, 1)})),
              ElementsAre("fail unreachable_path a b"));
  EXPECT_THAT(briefs(findings_of({}, {failed_run(0, 0)})), ElementsAre("fail unreachable_cluster"));
  EXPECT_THAT(findings_of({}), IsEmpty());
}

TEST(Pairing, RoundRobinPairsEveryoneOnce) {
  for (int count = 2; count < 20; ++count) {
    std::multiset<locate::Pair> met;
    for (int round = 0; round < locate::rounds_for_all_pairs(count); ++round) {
      for (const locate::Pair pair : locate::round_robin(count, round)) met.insert(pair);
    }
    EXPECT_EQ(met.size(), count * (count - 1) / 2);
    EXPECT_EQ(std::set(met.begin(), met.end()).size(), met.size());
  }
}

TEST(Pairing, TheFirstTwoRoundsConnectEveryone) {
  for (int count = 2; count < 40; ++count) {
    std::set<int> reached = {0};
    for (int step = 0; step < 2 * count; ++step) {
      for (const locate::Pair pair : locate::near_and_far(count, step % 2, 0)) {
        if (reached.contains(pair.a) || reached.contains(pair.b)) reached.insert({pair.a, pair.b});
      }
    }
    EXPECT_EQ(reached.size(), count);
  }
}

}  // namespace
}  // namespace diag::test
