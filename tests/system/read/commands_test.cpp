#include "base/text.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

const std::string kSeedLog = SOURCE_DIR "/tests/fuzz/seed.log";

Captured shell(const std::string& script, const std::string& argument) {
  return capture({.arguments = {"sh", "-c", script, kProgram, argument}}, 60);
}

TEST(Commands, ImportPipesIntoShow) {
  const Captured shown = shell(R"("$0" import - --report - <"$1" | "$0" show -)", kSeedLog);
  EXPECT_EQ(shown.exit.code, 0);
  EXPECT_THAT(shown.out, testing::StartsWith("FAIL"));
  EXPECT_THAT(shown.out, HasSubstr("returned wrong data"));
  EXPECT_EQ(shell(R"("$0" import "$1" --report - | "$0" show - --exit-code)", kSeedLog).exit.code,
            1);
}

TEST(Commands, ShowFailsWhenItsOutputCannotBeWritten) {
  const Captured full = shell(R"("$0" show "$1" >/dev/full)", SOURCE_DIR "/tests/fuzz/seed.json");
  EXPECT_EQ(full.exit.code, 2);
  EXPECT_THAT(full.err, HasSubstr("No space"));
}

TEST(Commands, CompareTakesALogOrAReportAndExitsByTheResult) {
  const TempDir folder;
  const auto log = [&](const std::string& name, const std::string& row) {
    return folder.write(name, row + "\n# Out of bounds values : 0 OK\n");
  };
  const std::string old = log("old", "4000000 1000000 float sum -1 100 40 60 0 100 40 60 0");
  const std::string slow = log("slow", "4000000 1000000 float sum -1 125 32 48 0 125 32 48 0");
  const std::string other = log("other", "8000000 2000000 float sum -1 200 40 60 0 200 40 60 0");
  ASSERT_EQ(run_program({"import", old, "--report", folder / "old.json"}).exit.code, 0);
  EXPECT_EQ(run_program({"compare", folder / "old.json", old}).exit.code, 0);
  EXPECT_EQ(run_program({"compare", old, slow, "--tolerance", "25%"}).exit.code, 0);
  EXPECT_EQ(run_program({"compare", old, slow, "--report", folder / "diff.json"}).exit.code, 1);
  EXPECT_EQ(read_valid_report(folder / "diff.json").findings.at(0).kind, Kind::kRegression);
  const Captured apart = run_program({"compare", old, other});
  EXPECT_EQ(apart.exit.code, 2);
  EXPECT_THAT(apart.err, HasSubstr("no size in common"));
}

// The `fail` findings of an archive of pairwise logs, none of which may blame a node.
std::vector<Finding> all_pairs_faults(const std::string& name, int exit_code) {
  const TempDir folder;
  const std::string archive = kSharedData / "all-pairs" / (name + ".tar.gz");
  EXPECT_EQ(capture({.arguments = {"tar", "xf", archive, "-C", folder.path()}}, 60).exit.code, 0);
  const std::string path = folder / "report.json";
  EXPECT_EQ(run_program({"import", folder / name, "--report", path}).exit.code, exit_code);
  const Report report = read_valid_report(path);
  EXPECT_EQ(report.coverage.paths->tested, report.coverage.paths->total);
  EXPECT_THAT(report.coverage.not_tested, IsEmpty());
  auto faults = findings_of(report, Severity::kFail);
  EXPECT_TRUE(std::ranges::none_of(faults, blames_node));
  return faults;
}

TEST(AllPairs, TenNodesWithTiersAreHealthy) {
  SKIP_WITHOUT_SHARED_DATA();
  EXPECT_THAT(all_pairs_faults("10-nodes-1-gpu", 0), IsEmpty());
}

TEST(AllPairs, OneGpuEachGivesEightSlowAndFiveFailedPaths) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto faults = all_pairs_faults("17-nodes-1-gpu", 1);
  EXPECT_EQ(faults.size(), 13);
  EXPECT_EQ(std::ranges::count(faults, Scope::kPath, &Finding::scope), 13);
  EXPECT_EQ(std::ranges::count(faults, Kind::kSlow, &Finding::kind), 8);
}

TEST(AllPairs, EightGpusEachGiveOneBoundaryAndTheFailedPaths) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto faults = all_pairs_faults("17-nodes-8-gpu", 1);
  ASSERT_EQ(std::ranges::count(faults, Kind::kSlow, &Finding::kind), 1);
  EXPECT_GT(faults.size(), 1);
  const Finding& boundary = *std::ranges::find(faults, Kind::kSlow, &Finding::kind);
  ASSERT_EQ(boundary.scope, Scope::kBoundary);
  std::vector<std::string> side = split("001 002 003 004 006 009 012 016 017");
  for (std::string& node : side) node.insert(0, "cnode2-");
  EXPECT_THAT(*boundary.groups, testing::UnorderedElementsAre(
                                    testing::UnorderedElementsAreArray(side), testing::SizeIs(8)));
}

}  // namespace
}  // namespace diag::test
