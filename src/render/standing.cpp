#include "render/standing.hpp"

#include "base/text.hpp"
#include "render/summary.hpp"

namespace diag::render {
namespace {

constexpr double kHour_s = 3600;
constexpr double kDay_s = 24 * kHour_s;

std::string checks_not_made(const Report& report, Verdict verdict, std::string_view noun) {
  const size_t count = std::ranges::count(report.coverage.not_tested, verdict, &Gap::verdict);
  if (count == 0) return "";
  return fmt::format("{} {} not made", count_of(count, noun), count == 1 ? "was" : "were");
}

}  // namespace

std::vector<const Gap*> bounding_gaps(const Report& report) {
  std::vector<const Gap*> gaps;
  for (const Verdict verdict : {Verdict::kIncomplete, Verdict::kWarn}) {
    for (const Gap& gap : report.coverage.not_tested) {
      if (gap.verdict == verdict) gaps.push_back(&gap);
    }
  }
  return gaps;
}

std::string describe_gap(const Gap& gap) { return gap.what + ": " + gap.reason; }

std::string why_incomplete(const Report& report) {
  if (report.run.finished) return checks_not_made(report, Verdict::kIncomplete, "required check");
  return report.run.command == "import" ? "a test did not finish" : "the run did not finish";
}

std::string verdict_sentence(const Report& report) {
  const size_t faults = std::ranges::count(report.findings, Severity::kFail, &Finding::severity);
  const size_t warnings = std::ranges::count(report.findings, Severity::kWarn, &Finding::severity);
  std::string text = faults > 0 ? count_of(faults, "fault") + " found" : "no fault found";
  if (warnings > 0) text += ", " + count_of(warnings, "warning");
  std::string lack = why_incomplete(report);
  if (lack.empty()) lack = checks_not_made(report, Verdict::kWarn, "check");
  return lack.empty() ? text : fmt::format("{}, {} {}", text, faults > 0 ? "and" : "but", lack);
}

std::string coverage_sentence(const Coverage& coverage) {
  std::vector<std::string> parts;
  const auto add = [&](const std::optional<TestedCount>& share, const char* noun) {
    if (!share || share->total == 0) return false;
    parts.push_back(fmt::format("{} of {}", share->tested, count_of(share->total, noun)));
    return true;
  };
  add(coverage.nodes, "node");
  // A lone node has no use for its NICs, and the gaps say so.
  if (!coverage.nodes || coverage.nodes->total > 1) add(coverage.nics, "NIC");
  if (add(coverage.paths, "path")) {
    const double share = static_cast<double>(coverage.paths->tested) / coverage.paths->total;
    parts.back() += " (" + format_percent(share) + ")";
  }
  std::string tested = parts.empty() ? "" : "Tested " + join(parts);
  if (!coverage.smallest_visible_loss) return tested;
  return (tested.empty() ? "Smallest" : tested + "; smallest") + " visible loss " +
         format_percent(*coverage.smallest_visible_loss);
}

std::map<NodeVerdict, std::vector<std::string>, std::greater<>> nodes_by_verdict(
    const Report& report) {
  std::map<NodeVerdict, std::vector<std::string>, std::greater<>> nodes;
  for (const auto& [name, verdict] : node_verdicts(report)) nodes[verdict].push_back(name);
  return nodes;
}

std::optional<std::time_t> start_time_of(const Report& report) {
  std::tm time{};
  if (!strptime(report.run.started_at.c_str(), "%Y-%m-%dT%H:%M:%SZ", &time)) return std::nullopt;
  return timegm(&time);
}

std::string age_notice(const Report& report, std::time_t now) {
  const auto start = start_time_of(report);
  if (!start) return "the report's age is unknown: its start time cannot be read";
  const double age_s = std::difftime(now, *start) - std::max(0.0, report.run.duration_s);
  if (age_s < kHour_s) return "";
  const bool in_days = age_s >= 2 * kDay_s;
  const auto count = static_cast<size_t>(age_s / (in_days ? kDay_s : kHour_s));
  return fmt::format("the report is {} old: its run started at {}",
                     count_of(count, in_days ? "day" : "hour"), report.run.started_at);
}

}  // namespace diag::render
