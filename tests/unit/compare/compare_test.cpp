#include "compare/compare.hpp"

#include <random>

#include "compare/chance.hpp"
#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag::compare {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
constexpr uint64_t kMib = 1 << 20;

Report two_nodes(BackendKind backend = BackendKind::kNccl) {
  Report report = start_report("run");
  report.run.backend = backend;
  report.run.finished = true;
  report.nodes = {{.name = "a"}, {.name = "b"}};
  report.ranks = {{.rank = 0, .node = "a"}, {.rank = 1, .node = "b"}};
  return report;
}

Measurement timed(Step step, const char* collective, uint64_t bytes, double time_us) {
  const double bandwidth = bytes / 1e3 / time_us;
  return {.step = step,
          .collective = collective,
          .bytes = bytes,
          .type = "float",
          .ranks = {0, 1},
          .time_us = time_us,
          .algbw = bandwidth,
          .busbw = bandwidth};
}

// 20 us of latency and 40 GB/s, with times scaled by `factor`.
Report swept(const std::function<double(uint64_t bytes, bool in_place)>& factor,
             Report report = two_nodes()) {
  for (uint64_t bytes = 1024; bytes <= 1024 * kMib; bytes *= 4) {
    for (const bool in_place : {false, true}) {
      report.measurements.push_back(
          timed(Step::kBench, "all_reduce", bytes, (20 + bytes / 40e3) * factor(bytes, in_place)));
      report.measurements.back().in_place = in_place;
    }
  }
  return report;
}

Report steady(double factor = 1, const Report& report = two_nodes()) {
  return swept([&](uint64_t, bool) { return factor; }, report);
}

TEST(Compare, ALossCountsOnlyBeyondTheTolerance) {
  EXPECT_EQ(exit_code_of(compare(steady(), steady(1.04), 0.05)), 0);
  EXPECT_EQ(exit_code_of(compare(steady(), steady(1.07), 0.05)), 1);
  EXPECT_EQ(exit_code_of(compare(steady(), steady(1.07), 0.10)), 0);
  const Comparison faster = compare(steady(), steady(0.5), 0.05);
  EXPECT_EQ(exit_code_of(faster), 0);
  ASSERT_EQ(faster.changes.size(), 22);
  EXPECT_NEAR(faster.changes[0].change, 1, 1e-9);
}

TEST(Compare, NamesTheOneSlowerSizeButNotALoneOutlier) {
  const Comparison slower =
      compare(steady(), swept([](uint64_t bytes, bool) { return bytes == kMib ? 1.25 : 1; }), 0.05);
  ASSERT_EQ(slower.findings.size(), 1);
  EXPECT_THAT(slower.findings[0].summary, HasSubstr("20% less bandwidth at 1 MiB"));
  EXPECT_EQ(slower.findings[0].evidence["slower_sizes"], Json::array({kMib}));
  test::expect_valid(comparison_report(slower));
  const auto outlier = [](uint64_t bytes, bool in_place) {
    return bytes == kMib && in_place ? 2 : 1;
  };
  EXPECT_THAT(compare(steady(), swept(outlier), 0.05).findings, IsEmpty());
  const auto in_place_only = [](uint64_t, bool in_place) { return in_place ? 2 : 1; };
  EXPECT_EQ(exit_code_of(compare(steady(), swept(in_place_only), 0.05)), 1);
}

TEST(Compare, ASingleReadingNeedsItsMedianIterationToAgree) {
  const auto world = [](double time_us, double median_us) {
    Report report = two_nodes();
    report.measurements = {timed(Step::kWorld, "all_reduce", kMib, time_us)};
    report.measurements[0].spread = Spread{.median_us = median_us};
    return report;
  };
  EXPECT_EQ(exit_code_of(compare(world(100, 100), world(200, 101), 0.05)), 0);
  EXPECT_EQ(exit_code_of(compare(world(100, 100), world(200, 190), 0.05)), 1);
  Report stalled = world(250e3, 250e3);
  stalled.run.backend = BackendKind::kCpu;
  Report usual = world(150e3, 150e3);
  usual.run.backend = BackendKind::kCpu;
  EXPECT_EQ(exit_code_of(compare(usual, stalled, 0.05)), 3);
}

TEST(Compare, AStallInOnePlacementNeitherHidesALossNorMakesOne) {
  // Each placement's time and the deviation of its iterations, in ms, as seen in a busy lab.
  const auto bench = [](const std::array<std::array<double, 2>, 2>& placements) {
    Report report = two_nodes(BackendKind::kCpu);
    for (const auto& [time_ms, stdev_ms] : placements) {
      Measurement m = timed(Step::kBench, "all_reduce", kMib, 1000 * time_ms);
      m.in_place = !report.measurements.empty();
      m.iterations = 3;
      m.spread = Spread{.median_us = m.time_us, .stdev_us = 1000 * stdev_ms};
      report.measurements.push_back(m);
    }
    return report;
  };
  const Report stalled = bench({{{229, 37}, {151, 5}}});
  EXPECT_EQ(exit_code_of(compare(stalled, bench({{{168, 3}, {168, 5}}}), 0.05)), 1);
  EXPECT_EQ(exit_code_of(compare(stalled, bench({{{169, 33}, {183, 20}}}), 0.05)), 3);
  EXPECT_THAT(compare(bench({{{151, 4}, {152, 4}}}), stalled, 0.05).findings, IsEmpty());
}

TEST(Compare, NoisySweepsOfAnUnchangedClusterRarelyRaiseAnAlarm) {
  std::mt19937 random(1);
  std::lognormal_distribution noise(0.0, 0.04);
  const auto noisy = [&](double factor) {
    return swept([&](uint64_t, bool) { return factor * noise(random); });
  };
  int alarms = 0;
  int caught = 0;
  for (int i = 0; i < 200; ++i) {
    // In a list, because compilers evaluate a call's arguments in different orders.
    const std::array runs = {noisy(1), noisy(1), noisy(1), noisy(1.25)};
    alarms += exit_code_of(compare(runs[0], runs[1], 0.05)) == kExitFail ? 1 : 0;
    const int slowed = exit_code_of(compare(runs[2], runs[3], 0.05));
    EXPECT_NE(slowed, kExitPass);  // what the noise hides is incomplete
    caught += slowed == kExitFail ? 1 : 0;
  }
  EXPECT_LE(alarms, 1);
  EXPECT_GE(caught, 198);
}

TEST(Compare, ProbesMatchAsAPopulationWhateverTheirSize) {
  std::mt19937 random(2);
  std::lognormal_distribution noise(0.0, 0.03);
  const auto probed = [&](double busbw) {
    Report report = two_nodes(BackendKind::kCpu);
    for (int i = 0; i < 100; ++i) {
      const uint64_t bytes = 2 * kMib + random() % kMib;
      report.measurements.push_back(
          timed(Step::kRail, "broadcast", bytes, bytes / 1e3 / busbw * noise(random)));
      report.measurements.push_back(timed(Step::kFollowUp, "broadcast", bytes, random()));
    }
    return report;
  };
  for (int i = 0; i < 20; ++i) {
    EXPECT_THAT(compare(probed(0.012), probed(0.012), 0.05).changes, IsEmpty());
    const Comparison slowed = compare(probed(0.012), probed(0.0108), 0.05);
    ASSERT_EQ(slowed.changes.size(), 1);
    EXPECT_NEAR(slowed.changes[0].change, -0.1, 0.02);
  }
}

TEST(Compare, SmallSizesOnTheCpuBackendMayVarySeveralFold) {
  const auto busy = [](uint64_t bytes, bool) { return bytes <= kMib ? 8 : 1; };
  const Report cpu = two_nodes(BackendKind::kCpu);
  const Comparison comparison = compare(steady(1, cpu), swept(busy, cpu), 0.05);
  EXPECT_THAT(comparison.findings, IsEmpty());
  EXPECT_GE(comparison.too_noisy, 12);
  EXPECT_EQ(exit_code_of(compare(steady(), swept(busy), 0.05)), 1);
}

TEST(Compare, SaysWhyNothingIsComparable) {
  Report one_node = steady();
  one_node.ranks[1].node = "a";
  for (const auto& [now, why] : std::vector<std::pair<Report, std::string>>{
           {one_node, "2 ranks on 1 node: only the new run has it"},
           {two_nodes(), "the new run: it has nothing to compare"},
           {steady(1, two_nodes(BackendKind::kCpu)), "nccl backend and the new one cpu"}}) {
    const Comparison comparison = compare(steady(), now, 0.05);
    EXPECT_EQ(exit_code_of(comparison), 2);
    EXPECT_THAT(render_comparison(comparison, false), HasSubstr(why));
  }
}

TEST(Compare, ANewFaultOrAnUnfinishedRunDoesNotPassTheGate) {
  Report corrupt = steady();
  corrupt.findings.push_back({.id = "c", .kind = Kind::kCorruption, .summary = "s", .action = "a"});
  EXPECT_EQ(exit_code_of(compare(steady(), corrupt, 0.05)), 1);
  EXPECT_EQ(exit_code_of(compare(corrupt, corrupt, 0.05)), 0);
  Report stopped = steady();
  stopped.run.finished = false;
  stopped.measurements.resize(4);
  EXPECT_EQ(exit_code_of(compare(steady(), stopped, 0.05)), 3);
}

TEST(Compare, ARunThatFailedBeforeMeasuringIsARegression) {
  Report failed = two_nodes(BackendKind::kAuto);
  failed.run.finished = false;
  EXPECT_EQ(exit_code_of(compare(steady(1, two_nodes(BackendKind::kCpu)), failed, 0.05)), 3);
  failed.findings.push_back({.id = "no_driver", .summary = "No driver"});
  const Comparison comparison = compare(steady(), failed, 0.05);
  EXPECT_EQ(exit_code_of(comparison), 1);
  EXPECT_THAT(render_comparison(comparison, false), HasSubstr("this fault: No driver"));
}

TEST(Compare, IsIncompleteIfEverySizeIsTooNoisy) {
  Report small = steady(1, two_nodes(BackendKind::kCpu));
  small.measurements.resize(8);
  const Comparison comparison = compare(small, small, 0.05);
  EXPECT_EQ(exit_code_of(comparison), 3);
  EXPECT_EQ(verdict_of(comparison_report(comparison)), Verdict::kIncomplete);
  EXPECT_THAT(render_comparison(comparison, false), HasSubstr("too noisy to show a loss of 10%"));
}

TEST(Compare, IsIncompleteIfAFinishedRunLacksWhatTheOldOneSwept) {
  Report more = steady();
  more.measurements.push_back(timed(Step::kWorld, "alltoall", kMib, 100));
  EXPECT_EQ(exit_code_of(compare(more, steady(), 0.05)), 3);
  EXPECT_EQ(exit_code_of(compare(steady(), more, 0.05)), 0);
  Report whole = steady();
  Report shorter = steady();
  shorter.measurements.resize(20);
  EXPECT_EQ(exit_code_of(compare(whole, shorter, 0.05)), 3);
  // Only the clock decides where a world sweep ends.
  for (Report* report : {&whole, &shorter}) {
    for (Measurement& m : report->measurements) m.step = Step::kWorld;
  }
  EXPECT_EQ(exit_code_of(compare(whole, shorter, 0.05)), 0);
}

TEST(Compare, AKnownFaultIsKnownOnlyOnItsOwnPart) {
  const auto with_bad = [](const std::vector<std::string>& nics, Severity severity) {
    Report report = steady();
    report.findings = {{.id = "slow_nic", .severity = severity, .scope = Scope::kNic}};
    for (const std::string& nic : nics) report.findings[0].suspects.push_back({"a", 0, nic});
    return report;
  };
  const Report one = with_bad({"mlx5_0"}, Severity::kFail);
  const Report two = with_bad({"mlx5_0", "mlx5_1"}, Severity::kFail);
  EXPECT_EQ(exit_code_of(compare(one, with_bad({"mlx5_1"}, Severity::kFail), 0.05)), 1);
  EXPECT_EQ(exit_code_of(compare(one, two, 0.05)), 1);
  EXPECT_EQ(exit_code_of(compare(two, one, 0.05)), 0);
  EXPECT_EQ(exit_code_of(compare(with_bad({"mlx5_0"}, Severity::kWarn), one, 0.05)), 1);
}

TEST(Compare, AGpuThatNowThrottlesIsNamedAndDrainsNothing) {
  Report old = steady();
  old.nodes[1].gpus = {
      {.pci = "1b", .under_load = GpuLoad{.throttle = std::vector<std::string>()}}};
  Report now = old;
  now.nodes[1].gpus[0].under_load->throttle->push_back("software_thermal");
  now.findings = {{.id = "gpu_throttled",
                   .kind = Kind::kHardware,
                   .severity = Severity::kWarn,
                   .scope = Scope::kGpu,
                   .suspects = {{.node = "b", .gpu = "1b"}},
                   .remedy = Remedy::kDrain}};
  const Comparison comparison = compare(old, now, 0.05);
  EXPECT_EQ(exit_code_of(comparison), 1);
  EXPECT_THAT(nodes_to_drain(comparison_report(comparison)), IsEmpty());
  EXPECT_THAT(render_comparison(comparison, false),
              HasSubstr("throttled GPUs: none -> 1b on b (software_thermal)"));
  now.findings[0].kind = Kind::kConfig;
  EXPECT_EQ(compare(old, now, 0.05).findings.at(0).id, "new_warning");
  EXPECT_EQ(exit_code_of(compare(old, now, 0.05)), 0);
}

TEST(CriticalValue, IsExactForFewDegreesOfFreedom) {
  // Student's t has a closed form for one and for two degrees. The others are from its tables.
  constexpr double kRisk = 1e-5;
  EXPECT_NEAR(critical_value(kRisk, 1) * std::tan(std::acos(-1) * kRisk), 1, 1e-9);
  EXPECT_NEAR(critical_value(kRisk, 2), (1 - 2 * kRisk) / std::sqrt(2 * kRisk * (1 - kRisk)), 1e-6);
  EXPECT_NEAR(critical_value(0.0005, 4), 8.610, 1e-3);
  EXPECT_NEAR(critical_value(0.001, std::nullopt), 3.090, 1e-3);
}

TEST(Compare, ListsWhatElseChangedAsText) {
  Report old = steady();
  Report now = steady(2);
  old.run.libraries = {{"2.27.7"}};
  now.run.libraries = {{"2.28.9"}};
  old.nodes[0].driver = "570";
  now.nodes[0].driver = "580";
  now.run.image = "known on one side only";
  now.run.settings["NCCL_ALGO"] = "\x1b[2J";
  old.ranks[0].path = TrafficPath{.transports = {"NET/IB"}};
  now.ranks[0].path = TrafficPath{.transports = {"NET/Socket"}};
  EXPECT_THAT(render_comparison(compare(old, now, 0.05), false),
              HasSubstr("Also changed\n  driver: 570 -> 580\n  library: 2.27.7 -> 2.28.9\n"
                        "  transport: NET/IB -> NET/Socket\n  NCCL_ALGO: unset -> \\x1b[2J\n\n"));
}

TEST(Compare, ToleranceIsAPercentage) {
  EXPECT_EQ(parse_tolerance("10"), 0.1);
  EXPECT_EQ(parse_tolerance("0.5%"), 0.005);
  for (const char* text : {"0.05", "-1", "100", "nan", "", "%"}) {
    EXPECT_THROW(parse_tolerance(text), InputError) << text;
  }
}

// Five alternating repeats that drift by half, with 3% of noise and some threefold outliers.
Report alternated(std::mt19937& random, double factor_at_1_mib) {
  std::lognormal_distribution noise(0.0, 0.03);
  Report report = two_nodes();
  for (uint64_t bytes = 1024; bytes <= 1024 * kMib; bytes *= 4) {
    for (int turn = 0; turn < 10; ++turn) {
      const int round = turn / 2;
      double time_us = (20 + bytes / 40e3) * (1 + 0.1 * round) * noise(random);
      if (turn == static_cast<int>(random() % 10) && round == 3) time_us *= 3;
      if (turn % 2 == 1 && bytes == kMib) time_us *= factor_at_1_mib;
      report.measurements.push_back(timed(Step::kLibraries, "all_reduce", bytes, time_us));
      report.measurements.back().round = round;
      report.measurements.back().library = turn % 2;
    }
  }
  return report;
}

TEST(CompareLibraries, FindsTheOneSlowerSizeThroughDriftAndOutliers) {
  std::mt19937 random(3);
  for (int i = 0; i < 50; ++i) {
    EXPECT_NE(compare_libraries(alternated(random, 1), 0.05).findings.at(0).severity,
              Severity::kFail);
    const auto findings = compare_libraries(alternated(random, 1.6), 0.05).findings;
    ASSERT_EQ(findings.at(0).id, "regression");
    EXPECT_EQ(findings[0].evidence["slower_sizes"], Json::array({kMib}));
  }
}

TEST(CompareLibraries, NothingInCommonOrOnlyNoiseIsIncomplete) {
  std::mt19937 random(4);
  Report quiet = alternated(random, 1);
  for (Measurement& m : quiet.measurements) m.time_us = 100;
  EXPECT_EQ(compare_libraries(quiet, 0.05).findings.at(0).id, "libraries_compared");
  EXPECT_THAT(compare_libraries(quiet, 0.05).gaps, IsEmpty());
  Report noisy = quiet;
  for (Measurement& m : noisy.measurements) m.time_us += *m.library * (*m.round - 2) * 20;
  for (const Report& report : {steady(), noisy}) {
    const LibraryOutcome outcome = compare_libraries(report, 0.05);
    EXPECT_EQ(outcome.findings.at(0).id, "libraries_not_compared");
    EXPECT_EQ(outcome.gaps.at(0).verdict, Verdict::kIncomplete);
    EXPECT_EQ(exit_code_of(library_comparison(report, 0.05)), 3);
  }
}

}  // namespace
}  // namespace diag::compare
