#include <sys/stat.h>

#include "report/io.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string kLog = SOURCE_DIR "/tests/fuzz/seed.log";

// $0 is the program, and $1 a log.
Captured run_in(const TempDir& folder, const std::string& script) {
  return capture(
      {.arguments = {"bash", "-c", "cd \"$2\" && " + script, kProgram, kLog, folder.path()}}, 60);
}

TEST(DefaultReport, ARunsReportSurvivesOtherCommands) {
  const TempDir folder;
  write_report(start_report("run"), folder / kDefaultReportPath);
  const Captured ran = run_in(
      folder,
      R"("$0" import "$1"; "$0" import "$1"; mkdir -p sys/class; "$0" facts --sysfs-root .)");
  EXPECT_THAT(ran.err, HasSubstr("kept as nccl-diag-report.run.json"));
  EXPECT_EQ(read_report(folder / "nccl-diag-report.run.json").run.command, "run");
  EXPECT_EQ(read_report(folder / "nccl-diag-report.import.json").run.command, "import");
  EXPECT_EQ(read_report(folder / kDefaultReportPath).run.command, "facts");
}

TEST(Suspects, DoubtsGoToStandardErrorAndLeaveTheListAlone) {
  const TempDir folder;
  Report report = start_report("run");
  report.run.finished = true;
  report.findings = {{.scope = Scope::kNode, .suspects = {{"a"}}, .remedy = Remedy::kDrain}};
  write_report(report, folder / "fresh.json");
  EXPECT_EQ(run_program({"show", folder / "fresh.json", "--suspects"}).err, "");
  report.run.finished = false;
  report.run.started_at = "2020-01-01T00:00:00Z";
  write_report(report, folder / "stale.json");
  const Captured stale = run_program({"show", folder / "stale.json", "--suspects"});
  EXPECT_EQ(stale.exit.code, 0);
  EXPECT_EQ(stale.out, "a\n");
  EXPECT_THAT(stale.err, AllOf(HasSubstr("unfinished"), HasSubstr("days old")));
  EXPECT_THAT(run_program({"show", folder / "stale.json"}).out, HasSubstr("days old"));
}

TEST(OutOfMemory, IsBadInputAndNamesTheFile) {
  const TempDir folder;
  std::filesystem::resize_file(folder.write("large.json", ""), 900 << 20);
  for (const std::string command : {"show", "compare \"$1\"", "import"}) {
    const Captured ran = run_in(folder, "ulimit -v 200000 && \"$0\" " + command + " large.json");
    EXPECT_EQ(ran.exit.code, 2) << command;
    EXPECT_THAT(ran.err, AllOf(HasSubstr("out of memory"), HasSubstr("large.json")));
  }
}

// With an srun that only runs `step`.
int slurm_example(const TempDir& folder, const std::string& step) {
  chmod(folder.write("srun", "#!/bin/sh\n" + step + "\n").c_str(), 0755);
  return run_in(folder, "PATH=$PWD:$PATH SLURM_JOB_ID=7 NCCL_DIAG=$0 bash '" SOURCE_DIR
                        "/examples/nccl-diag.sbatch'")
      .exit.code;
}

TEST(SlurmExample, TakesTheVerdictFromItsOwnRunAndNotFromANodeOrAnEarlierRun) {
  const TempDir folder;
  Report report = start_report("run");
  report.run.finished = true;
  report.nodes = {{.name = "a"}, {.name = "b"}};
  write_report(report, folder / "nccl-diag-7.json");
  EXPECT_EQ(slurm_example(folder, "exit 2"), 2);
  report.findings = {{.scope = Scope::kNode, .suspects = {{"a"}}}};
  write_report(report, folder / "failed.json");
  EXPECT_EQ(slurm_example(folder, "cp failed.json nccl-diag-7.json"), 1);
}

}  // namespace
}  // namespace diag::test
