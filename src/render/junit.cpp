#include "render/formats.hpp"
#include "render/markup.hpp"
#include "render/readings.hpp"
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

}  // namespace

std::string render_junit(const Report& report) {
  std::string cases = test_case(
      "run", "finished", report.run.finished ? "" : R"(<error message="The run did not finish"/>)");
  for (const Finding* finding : findings_by_severity(report)) cases += finding_case(*finding);
  for (const Gap& gap : report.coverage.not_tested) {
    cases += test_case("not_tested", gap.what,
                       fmt::format(R"(<skipped message="{}"/>)", escape_markup(gap.reason)));
  }
  std::string bandwidths;
  for (const Headline& headline : headlines_of(report)) {
    bandwidths += fmt::format("{}: {} GB/s\n", escape_markup(label_of(headline)),
                              format_figure(headline.busbw));
  }
  const size_t skipped = report.coverage.not_tested.size();
  return fmt::format(
      R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="nccl-diag" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">
    <properties><property name="verdict" value="{}"/></properties>
{}    <system-out>{}</system-out>
  </testsuite>
</testsuites>
)",
      1 + report.findings.size() + skipped,
      std::ranges::count(report.findings, Severity::kFail, &Finding::severity),
      report.run.finished ? 0 : 1, skipped, report.run.duration_s, name_of(verdict_of(report)),
      cases, bandwidths);
}

}  // namespace diag::render
