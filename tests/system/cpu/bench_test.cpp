#include "base/text.hpp"
#include "collective/collective.hpp"
#include "support/live_run.hpp"

namespace diag {
namespace {

using testing::HasSubstr;

Report bench_on_cpu(const std::string& arguments, const Environment& environment = {}) {
  test::LiveRun run(split(test::kProgram + " bench --backend cpu " + arguments), environment);
  EXPECT_EQ(run.wait(), 0) << run.output();
  return run.report();
}

class BenchOnCpu : public testing::TestWithParam<Collective> {};

TEST_P(BenchOnCpu, VerifiesEveryTypeOperationAndRootOnThreeRanks) {
  const Collective collective = GetParam();
  const Report report = bench_on_cpu(
      name_of(collective) + " -b 5000 -e 5000 -n 2 -w 0 -d all -o all -r all --ranks-per-node 3");
  EXPECT_EQ(report.measurements.size(),
            12 * (reduces(collective) ? 5 : 1) * (has_root(collective) ? 3 : 1) * 2);
  for (const Measurement& one : report.measurements) {
    const bool unchecked =
        one.in_place && (one.collective == "alltoall" || one.collective == "sendrecv");
    EXPECT_EQ(one.wrong, unchecked ? std::nullopt : std::optional<uint64_t>(0));
    EXPECT_EQ(one.rank_time_us.size(), 3);
    EXPECT_TRUE(one.spread);
    EXPECT_NEAR(one.busbw, one.bytes / 1e3 / one.time_us * bus_factor(collective, 3), 1e-9);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, BenchOnCpu, testing::ValuesIn(all_values<Collective>()),
                         [](const auto& one) { return name_of(one.param); });

TEST(Bench, RunsThroughALinkAndPrintsATableThatImportReads) {
  const test::TempDir folder;
  auto command = split(BINARY_DIR "/all_gather_perf -b 1K -e 4K -f 2 -g 1 -w 5 --iters 100 -c 1");
  command.insert(command.end(), {"--backend", "cpu", "--report", folder / "bench.json"});
  const Captured bench = capture({command}, 120);
  ASSERT_EQ(bench.exit.code, 0) << bench.err;
  EXPECT_THAT(bench.out, HasSubstr("# Out of bounds values : 0 OK\n# Avg bus bandwidth    : "));
  const Captured imported = test::run_program(
      {"import", folder.write("bench.log", bench.out), "--report", folder / "import.json"});
  ASSERT_EQ(imported.exit.code, 0) << imported.err;
  const Report original = test::read_valid_report(folder / "bench.json");
  const Report read = test::read_valid_report(folder / "import.json");
  ASSERT_EQ(read.measurements.size(), 6);
  EXPECT_EQ(read.measurements[5].collective, "all_gather");
  EXPECT_NEAR(read.measurements[5].time_us, original.measurements[5].time_us, 1);
}

TEST(Bench, SplitsRanksIntoGroupsAndAveragesAsAsked) {
  const Report report = bench_on_cpu("all_reduce -b 4K -e 4K -a 3 --ranks-per-node 4",
                                     {{"NCCL_TESTS_SPLIT", "MOD 2"}});
  ASSERT_EQ(report.measurements.size(), 4);
  const Measurement& second = report.measurements[1];
  EXPECT_THAT(second.ranks, testing::ElementsAre(1, 3));
  EXPECT_EQ(second.time_us, std::ranges::max(second.rank_time_us));
}

TEST(Bench, RefusesByNameWhatItCannotDo) {
  const test::TempDir folder;
  for (const auto& [arguments, named] : std::vector<std::pair<std::string, std::string>>{
           {"all_reduce -g 8", "--ngpus 8"},
           {"all_reduce -G 1", "--cudagraph"},
           {"all_reduce -J out.json", "--output_file"},
           {"all_reduce --frobnicate", "--frobnicate"},
           {"all_reduce -o mulsum", "mulsum"},
           {"all_reduce -n 0", "--iters"},
           {"all_reduce -b 8M -e 1M", "above the largest"},
           {"all_reduce -b 1000G -e 1000G", "does not fit"},
           {"broadcast -r 2", "-r 2"},
           {"hypercube", "hypercube"}}) {
    const Captured result = test::run_program(
        split("bench --backend cpu --report " + folder / "r.json" + " " + arguments));
    EXPECT_EQ(result.exit.code, 2) << arguments;
    EXPECT_THAT(result.err, HasSubstr(named));
    EXPECT_EQ(result.out, "");
  }
}

}  // namespace
}  // namespace diag
