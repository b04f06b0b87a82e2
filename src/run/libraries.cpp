#include "run/libraries.hpp"

#include "compare/compare.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

constexpr int kRepeats = 4;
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
    if (one.step != "world" || one.in_place) continue;
    iterations[{parse_name<Collective>(one.collective, "collective"), one.bytes}] =
        static_cast<int>(std::clamp(kLoop_s * 1e6 / one.time_us, 2.0, 20.0));
  }
  std::vector<Point> points;
  points.reserve(iterations.size());
  for (const auto& [key, count] : iterations) points.push_back({key.first, key.second, count});
  return points;
}

}  // namespace

void alternate_libraries(Job& job, const std::function<bool(int library, int repeat)>& pass) {
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    // A B, then B A, so that a steady drift cancels and half the workers are kept.
    for (const int library : {repeat % 2, 1 - repeat % 2}) {
      job.announce(fmt::format("libraries: {}, repeat {} of {}", job.options.libraries[library],
                               repeat + 1, kRepeats));
      if (!pass(library, repeat)) return job.skip("the comparison of libraries", "a pass failed");
    }
  }
  for (Finding& finding : compare_libraries(job.report, kDefaultTolerance)) {
    job.findings.push_back(std::move(finding));
  }
  job.complete({"libraries"});
}

bool connect_with_library(Job& job, std::vector<Team>& teams, int library) {
  for (Team& team : teams) {
    for (WorkerSetup& setup : team.setups) setup.library = job.options.libraries[library];
    // The first library worked on these nodes, so the second one's failures are not theirs.
    team.tentative = library == 1;
  }
  perform(job, pointers_to(teams), TaskKind::kOpen);
  if (teams[0].ok() && library == 1 && teams[0].replies[0].device) {
    const DeviceInfo& device = *teams[0].replies[0].device;
    job.report.run.libraries.resize(2);
    job.report.run.libraries[1] = {device.library_version.value_or(""), device.library_path};
  }
  connect(job, pointers_to(teams));
  return std::ranges::all_of(teams, &Team::ok);
}

void compare_two_libraries(Job& job) {
  if (job.options.libraries.size() != 2) return;
  const auto points = points_to_compare(job.report);
  if (points.empty() || job.whole_ranks().empty()) {
    return job.skip("the comparison of libraries", "the world sweep did not run");
  }
  alternate_libraries(job, [&](int library, int repeat) {
    std::vector<Team> teams = {make_team(job, job.whole_ranks())};
    Team& team = teams[0];
    std::optional<Finding> trouble;
    connect_with_library(job, teams, library);
    for (size_t i = 0; i < points.size() && team.ok() && !trouble; ++i) {
      MeasureSpec spec = brief_spec(job, points[i].collective, points[i].bytes);
      spec.iterations = points[i].iterations;
      measure(job, {{&team, spec}});
      if (!team.ok()) break;
      Measurement& one = job.report.measurements.emplace_back(measurement_of(team, "libraries"));
      one.library = library;
      one.round = repeat;
      trouble = corruption_finding(job, team);
    }
    disconnect(job, {&team});
    if (team.failure && team.failure->cause != Failure::Cause::kCulprit) {
      trouble = failure_finding(job, team);
    }
    if (trouble) job.findings.push_back(with_library(job, *trouble, library));
    return team.ok() && !trouble;
  });
}

Finding with_library(const Job& job, Finding finding, int library) {
  if (library == 0) return finding;
  finding.scope = Scope::kCluster;
  finding.suspects.clear();
  finding.summary = fmt::format("With {}: {}", job.options.libraries[library], finding.summary);
  finding.action = "Do not move to this library: the first one passed on the same ranks.";
  return finding;
}

}  // namespace diag
