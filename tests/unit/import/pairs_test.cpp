// Folders with a log for each pair of nodes.
#include <functional>

#include "logs.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string node(int index) { return fmt::format("n{:02}", index); }

std::string pair_log(int a, int b, double busbw, int readings = 2) {
  const std::string reading = fmt::format(" {:.1f} {:.2f} {:.2f} 0", 1e6 / busbw, busbw, busbw);
  return "# Collective test starting: all_reduce_perf\n" + log_heading({node(a), node(b)}) +
         "1000000000 250000000 float sum -1" + reading + (readings == 2 ? reading : "") + "\n";
}

Report all_pairs(int nodes, const std::function<std::string(int, int)>& log_of) {
  import::Importer importer;
  for (int a = 0; a < nodes; ++a) {
    for (int b = a + 1; b < nodes; ++b) importer.add_log(node(a) + node(b), log_of(a, b));
  }
  return importer.finish();
}

TEST(Pairs, ThreeQuartersOfTheNodesAtHalfRateAreNamed) {
  const Report report =
      all_pairs(32, [](int a, int b) { return pair_log(a, b, b < 8 ? 40 : 20) + kLogFooter; });
  const std::vector<std::string> drained = nodes_to_drain(report);
  ASSERT_EQ(drained.size(), 24);
  EXPECT_EQ(drained.front(), node(8));
}

TEST(Pairs, OneCutOffLogDoesNotRaiseAWarningToAFailure) {
  const Report report = all_pairs(6, [](int a, int b) {
    if (a == 0 && b == 5) return log_heading({node(a), node(b)});
    return pair_log(a, b, b == 5 ? 36 : 40) + kLogFooter;
  });
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
  EXPECT_THAT(ids_of(report), testing::Contains("slow_node"));
}

TEST(Pairs, AFailingPathThatWasReadOnceIsIncomplete) {
  const Report report = all_pairs(
      5, [](int a, int b) { return pair_log(a, b, a == 1 && b == 2 ? 4 : 40, 1) + kLogFooter; });
  EXPECT_THAT(ids_of(report), ElementsAre("slow_path"));
  EXPECT_EQ(verdict_of(report), Verdict::kIncomplete);
}

TEST(Pairs, OnePairSaysThatItsSpeedWasNotJudged) {
  const Report report = imported(pair_log(0, 1, 0.5) + kLogFooter);
  EXPECT_EQ(report.coverage.not_tested.at(0).what, "speed");
}

}  // namespace
}  // namespace diag::test
