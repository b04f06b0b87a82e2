#include "render/formats.hpp"
#include "render/markup.hpp"
#include "render/readings.hpp"
#include "render/standing.hpp"
#include "render/summary.hpp"
#include "report/verdict.hpp"

namespace diag::render {
namespace {

constexpr size_t kMostJunitNames = 64;

std::string test_case(std::string_view group, const std::string& name, const std::string& body) {
  return fmt::format("    <testcase classname=\"nccl-diag.{}\" name=\"{}\">{}</testcase>\n", group,
                     escape_markup(name), body);
}

std::string finding_case(const Finding& finding) {
  std::string detail = escape_markup(finding.summary) + "\n";
  const std::string place = place_of(finding, kMostJunitNames);
  if (!place.empty()) detail += "Where: " + escape_markup(place) + "\n";
  for (const auto& line : evidence_of(finding, kMostJunitNames))
    detail += escape_markup(line) + "\n";
  detail += "Remedy: " + name_of(remedy_of(finding)) + "\n";
  detail += "Action: " + escape_markup(finding.action);
  return test_case(name_of(finding.severity),
                   finding.id + ": " + (place.empty() ? finding.summary : place),
                   finding.severity == Severity::kFail
                       ? fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                                     name_of(finding.kind), escape_markup(finding.summary), detail)
                       : "<system-out>" + detail + "</system-out>");
}

std::string gap_case(const Gap& gap) {
  const std::string nodes = gap.nodes ? describe_nodes(*gap.nodes, kMostJunitNames) : "";
  return test_case("not_tested", gap.what,
                   fmt::format(R"(<{0} message="{1}">{2}</{0}>)",
                               gap.verdict == Verdict::kIncomplete ? "error" : "skipped",
                               escape_markup(gap.reason),
                               nodes.empty() ? "" : "Where: " + escape_markup(nodes)));
}

// A node is no test case, or one fault would count as two failures.
std::string junit_properties(const Report& report) {
  std::string text;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (value.empty()) return;
    text += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", escape_markup(name), value);
  };
  add("verdict", name_of(verdict_of(report)));
  add("summary", verdict_sentence(report));
  add("coverage", coverage_sentence(report.coverage));
  for (const auto& [name, verdict] : node_verdicts(report)) add("node." + name, name_of(verdict));
  return text;
}

}  // namespace

std::string render_junit(const Report& report) {
  std::string cases = test_case(
      "run", "finished", report.run.finished ? "" : R"(<error message="The run did not finish"/>)");
  for (const Gap* gap : bounding_gaps(report)) cases += gap_case(*gap);
  for (const Finding* finding : findings_by_severity(report)) cases += finding_case(*finding);
  for (const Gap& gap : report.coverage.not_tested) {
    if (!gap.verdict) cases += gap_case(gap);
  }
  std::string bandwidths;
  for (const Headline& headline : headlines_of(report)) {
    bandwidths += fmt::format("{}: {} GB/s\n", escape_markup(label_of(headline)),
                              format_figure(headline.busbw));
  }
  const std::vector<Gap>& gaps = report.coverage.not_tested;
  const size_t required = std::ranges::count(gaps, Verdict::kIncomplete, &Gap::verdict);
  return fmt::format(
      R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="nccl-diag" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">
    <properties>
{}    </properties>
{}    <system-out>{}</system-out>
  </testsuite>
</testsuites>
)",
      1 + report.findings.size() + gaps.size(),
      std::ranges::count(report.findings, Severity::kFail, &Finding::severity),
      required + (report.run.finished ? 0 : 1), gaps.size() - required, report.run.duration_s,
      junit_properties(report), cases, bandwidths);
}

}  // namespace diag::render
