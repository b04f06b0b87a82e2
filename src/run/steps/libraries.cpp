#include "run/steps/libraries.hpp"

#include "compare/compare.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag::run {
namespace {

constexpr int kRepeats = 4;
// As many again are added while a loss could hide in the noise, up to this.
constexpr int kMostRepeats = 12;
// The longest that one timed loop of the comparison may take.
constexpr double kLoop_s = 0.2;

struct Point {
  Collective collective;
  uint64_t bytes;
  int iterations;
};

// The sizes that the world sweep reached, with as many iterations as the time allows.
std::vector<Point> points_to_compare(const Report& report) {
  std::map<std::pair<Collective, uint64_t>, int> iterations;
  for (const Measurement& one : report.measurements) {
    if (one.step != Step::kWorld || one.in_place) continue;
    iterations[{parse_name<Collective>(one.collective, "collective"), one.bytes}] =
        static_cast<int>(std::clamp(kLoop_s * 1e6 / one.time_us, 2.0, 20.0));
  }
  std::vector<Point> points;
  points.reserve(iterations.size());
  for (const auto& [key, count] : iterations) points.push_back({key.first, key.second, count});
  return points;
}

}  // namespace

void alternate_libraries(RunContext& context,
                         const std::function<bool(int library, int repeat)>& pass) {
  compare::LibraryOutcome outcome;
  for (int repeat = 0, planned = kRepeats; repeat < planned; ++repeat) {
    // A B, then B A, so that a steady drift cancels and half the workers are kept.
    for (const int library : {repeat % 2, 1 - repeat % 2}) {
      context.announce(fmt::format("libraries: {}, repeat {} of {}",
                                   context.options.libraries[library], repeat + 1, planned));
      if (!pass(library, repeat))
        return context.skip("the comparison of libraries", "a pass failed");
    }
    if (repeat + 1 < planned) continue;
    outcome = compare::compare_libraries(context.report, compare::kDefaultTolerance);
    if (!outcome.gaps.empty()) planned = std::min(planned + kRepeats, kMostRepeats);
  }
  std::ranges::move(outcome.findings, std::back_inserter(context.findings));
  for (const Gap& gap : outcome.gaps) context.skip(gap);
  context.complete({Step::kLibraries});
}

bool connect_with_library(RunContext& context, std::vector<Comm>& comms, int library) {
  for (Comm& comm : comms) {
    for (worker::WorkerSetup& setup : comm.setups)
      setup.library = context.options.libraries[library];
    // The first library worked on these nodes, so the second one's failures are not theirs.
    comm.no_blame = library == 1;
  }
  perform(context, pointers_to(comms), worker::TaskKind::kOpen);
  if (comms[0].ok() && library == 1 && comms[0].replies[0].device) {
    const DeviceInfo& device = *comms[0].replies[0].device;
    context.report.run.libraries.resize(2);
    context.report.run.libraries[1] = {device.library_version.value_or(""), device.library_path};
  }
  connect(context, pointers_to(comms));
  return std::ranges::all_of(comms, &Comm::ok);
}

void compare_two_libraries(RunContext& context) {
  if (context.options.bench) return;  // its own passes take turns
  const auto points = points_to_compare(context.report);
  if (points.empty() || context.usable_ranks().empty()) {
    return context.skip("the comparison of libraries", "the world sweep did not run");
  }
  alternate_libraries(context, [&](int library, int repeat) {
    std::vector<Comm> comms = {make_comm(context, context.usable_ranks())};
    Comm& comm = comms[0];
    std::optional<Finding> trouble;
    connect_with_library(context, comms, library);
    for (size_t i = 0; i < points.size() && comm.ok() && !trouble; ++i) {
      worker::MeasureSpec spec = brief_spec(context, points[i].collective, points[i].bytes);
      spec.iterations = points[i].iterations;
      measure(context, {{&comm, spec}});
      if (!comm.ok()) break;
      Measurement& one =
          context.report.measurements.emplace_back(measurement_of(comm, Step::kLibraries));
      one.library = library;
      one.round = repeat;
      trouble = corruption_finding(context, comm);
    }
    disconnect(context, {&comm});
    if (comm.failure && comm.failure->cause != control::Failure::Cause::kCulprit) {
      trouble = failure_finding(context, comm);
    }
    if (trouble) context.findings.push_back(with_library(context, *trouble, library));
    return comm.ok() && !trouble;
  });
}

Finding with_library(const RunContext& context, Finding finding, int library) {
  if (library == 0) return finding;
  finding.scope = Scope::kCluster;
  finding.suspects.clear();
  finding.summary = fmt::format("With {}: {}", context.options.libraries[library], finding.summary);
  finding.remedy = Remedy::kFixConfig;
  finding.action = "Do not move to this library: the first one passed on the same ranks.";
  return finding;
}

}  // namespace diag::run
