#include "compare/compare.hpp"

#include <set>

#include "base/text.hpp"
#include "compare/differences.hpp"
#include "compare/judge.hpp"
#include "report/verdict.hpp"

namespace diag::compare {
namespace {

Comparison compare_sides(const Side& old, const Side& now, JudgeOptions options) {
  const Matched matched = match_series(old, now);
  Comparison comparison{.tolerance = options.tolerance,
                        .not_compared = matched.unmatched,
                        .cut_short = matched.new_side_lacks_some && !now.report.run.finished};
  options.cells = 0;
  for (const Series& series : matched.series) options.cells += series.cells.size();
  options.cpu_backend =
      old.report.run.backend == BackendKind::kCpu || now.report.run.backend == BackendKind::kCpu;
  for (const Series& series : matched.series) judge_series(series, options, comparison);
  for (const Side* side : {&old, &now}) {
    if (comparison.compared > 0 || !(side->samples.empty() || matched.unmatched.empty())) continue;
    comparison.not_compared.insert(
        comparison.not_compared.begin(),
        {side == &old ? "the old run" : "the new run",
         "it has nothing to compare, and its verdict is " + name_of(verdict_of(side->report))});
  }
  return comparison;
}

Finding slower_finding(const std::vector<Change>& slower, const Comparison& comparison) {
  const Change worst = std::ranges::min(slower, {}, &Change::change);
  std::set<uint64_t> sizes;
  for (const Change& change : slower) {
    if (change.bytes) sizes.insert(*change.bytes);
  }
  Finding finding = make_finding(
      "regression",
      {.summary = fmt::format("{}: {:.0f}% less bandwidth", worst.series, -100 * worst.change),
       .evidence = {{"old_busbw", worst.old_busbw},
                    {"new_busbw", worst.new_busbw},
                    {"change", worst.change},
                    {"noise", worst.noise}}});
  if (worst.bytes) {
    finding.summary += " at " + format_bytes(*worst.bytes);
    finding.evidence["bytes"] = *worst.bytes;
    finding.evidence["slower_sizes"] = sizes;
  }
  if (sizes.size() > 1) {
    finding.summary += ", and slower at " + count_of(sizes.size() - 1, "more size");
  }
  for (const Difference& difference : comparison.differences) {
    finding.evidence["changed"][difference.what] = difference.before + " -> " + difference.after;
  }
  return finding;
}

void add_slower_findings(Comparison& comparison) {
  std::map<std::string, std::vector<Change>> by_series;
  for (const Change& change : comparison.changes) {
    if (change.change < 0) by_series[change.series].push_back(change);
  }
  for (const auto& [series, slower] : by_series) {
    comparison.findings.push_back(slower_finding(slower, comparison));
  }
}

std::set<std::string> fault_identity(const Finding& finding) {
  std::set<std::string> identity = {"id " + finding.id};
  for (const Suspect& suspect : finding.suspects) identity.insert("node " + suspect.node);
  return identity;
}

// A library that hangs or corrupts data can be as fast as the old one where it does finish, and a
// run leaves a faulty node out of its sweeps.
void add_new_faults(const Report& old, const Report& now, Comparison& comparison) {
  std::set<std::set<std::string>> known;
  for (const Finding& finding : old.findings) {
    if (finding.severity == Severity::kFail) known.insert(fault_identity(finding));
  }
  for (Finding finding : now.findings) {
    if (finding.severity != Severity::kFail || known.contains(fault_identity(finding))) continue;
    finding.evidence = {{"finding", finding.id}};
    finding.id = "new_fault";
    finding.kind = Kind::kRegression;
    finding.summary = "Only the new run has this fault: " + finding.summary;
    comparison.findings.push_back(finding);
  }
}

template <class Wanted>
Side side_of(const Report& report, Wanted wanted) {
  Side side{report, {}};
  for (const Measurement& m : report.measurements) {
    if (wanted(m)) side.samples.push_back(&m);
  }
  return side;
}

}  // namespace

Comparison compare(const Report& old, const Report& now, double tolerance) {
  const auto first_library = [](const Measurement& m) { return m.library.value_or(0) == 0; };
  const auto old_backend = old.run.backend;
  const auto new_backend = now.run.backend;
  Comparison comparison{.tolerance = tolerance};
  if (old_backend && new_backend &&
      (old_backend == BackendKind::kCpu) != (new_backend == BackendKind::kCpu)) {
    comparison.not_compared.push_back(
        {"every measurement", fmt::format("the old run used the {} backend and the new one {}",
                                          name_of(*old_backend), name_of(*new_backend))});
  } else {
    comparison = compare_sides(side_of(old, first_library), side_of(now, first_library),
                               {.tolerance = tolerance});
  }
  comparison.differences = differences_between(old, now);
  add_slower_findings(comparison);
  add_new_faults(old, now, comparison);
  return comparison;
}

Comparison library_comparison(const Report& report, double tolerance) {
  const auto side = [&](int library) {
    return side_of(report, [&](const Measurement& m) {
      return m.library == library && (m.step == Step::kLibraries || m.step == Step::kBench);
    });
  };
  Comparison comparison =
      compare_sides(side(0), side(1), {.tolerance = tolerance, .alternated = true});
  comparison.cut_short = !report.run.finished;
  if (const auto& libraries = report.run.libraries; libraries.size() == 2) {
    const auto name = [](const LibraryInfo& library) {
      return library.version + (library.path ? " (" + *library.path + ")" : "");
    };
    comparison.differences.push_back({"library", name(libraries[0]), name(libraries[1])});
  }
  add_slower_findings(comparison);
  return comparison;
}

std::vector<Finding> compare_libraries(const Report& report, double tolerance) {
  const Comparison comparison = library_comparison(report, tolerance);
  if (!comparison.findings.empty()) return comparison.findings;
  if (comparison.compared == 0) {
    return {make_finding("libraries_not_compared",
                         {.summary = "The two libraries have no measurement in common"})};
  }
  return {make_finding(
      "libraries_compared",
      {.summary = fmt::format("The second library is not measurably slower in {}, {} of "
                              "them too noisy to show a loss of {:g}%",
                              count_of(comparison.compared, "comparison"), comparison.too_noisy,
                              200 * tolerance),
       .evidence = {{"compared", comparison.compared},
                    {"too_noisy", comparison.too_noisy},
                    {"faster", comparison.changes.size()}}})};
}

double parse_tolerance(std::string_view text) {
  const bool percent = text.ends_with('%');
  const double value =
      parse_number<double>(trim(text.substr(0, text.size() - percent))).value_or(-1);
  if (!(value >= 0 && value < 100)) {
    throw InputError(fmt::format("the tolerance '{}' is not a percentage from 0% to 99%", text));
  }
  if (!percent && value > 0 && value < 1) {
    throw InputError(fmt::format("the tolerance '{}' is ambiguous: write {:g}% or {:g}%", text,
                                 100 * value, value));
  }
  return value / 100;
}

Report comparison_report(const Comparison& comparison) {
  Report report = start_report("compare");
  report.run.finished = comparison.compared > 0 && !comparison.cut_short;
  report.findings = comparison.findings;
  report.coverage.not_tested = comparison.not_compared;
  return report;
}

int exit_code_of(const Comparison& comparison) {
  if (comparison.compared == 0) return kExitBadInput;
  if (!comparison.findings.empty()) return kExitFail;
  return comparison.cut_short ? kExitIncomplete : kExitPass;
}

}  // namespace diag::compare
