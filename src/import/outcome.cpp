#include "import/outcome.hpp"

#include "base/text.hpp"

namespace diag::import {
namespace {

// A log shows who noticed a fault, not who caused it, so these findings have no suspects.
Finding logged_finding(const PlacedTest& placed, Finding finding) {
  const std::string name = placed.collective == "unknown" ? "A test" : placed.collective;
  const std::string place = placed.nodes.empty() ? "" : " on " + join_some(placed.nodes, 4);
  finding.summary = name + place + " " + finding.summary;
  finding.evidence["source"] = placed.source;
  if (!placed.nodes.empty()) finding.evidence["nodes"] = placed.nodes;
  return finding;
}

}  // namespace

std::string error_of(const logs::LoggedTest& test) {
  return test.error.empty() && !test.finished() ? test.launcher_error : test.error;
}

Finding stopped_finding(const PlacedTest& placed) {
  const std::string error = error_of(placed.test);
  Finding finding =
      make_finding("log_unfinished",
                   {.summary = "never finished: it hung or was stopped, or the log is cut short"});
  if (!error.empty()) {
    finding =
        make_finding("log_failed", {.kind = contains(error, "Test timeout")    ? Kind::kHang
                                            : contains(error, "network error") ? Kind::kUnreachable
                                                                               : Kind::kCrash,
                                    .summary = "failed",
                                    .evidence = {{"error", error}}});
  }
  if (!placed.test.rows.empty()) finding.evidence["last_bytes"] = placed.test.rows.back().bytes;
  return logged_finding(placed, finding);
}

std::vector<Finding> result_findings(const PlacedTest& placed) {
  const logs::LoggedTest& test = placed.test;
  std::vector<Finding> findings;
  Json wrong_data = Json::object();
  for (const logs::Row& row : test.rows) {
    for (const logs::RowReading& reading : row.readings) {
      if (reading.wrong.value_or(0) == 0) continue;
      wrong_data["wrong"] = wrong_data.value("wrong", uint64_t{0}) + *reading.wrong;
      wrong_data.emplace("first_bytes", row.bytes);
    }
  }
  if (!wrong_data.empty() || test.out_of_bounds) {
    findings.push_back(
        make_finding("log_wrong_data", {.summary = "returned wrong data", .evidence = wrong_data}));
  }
  if (test.below_minimum) {
    findings.push_back(
        make_finding("log_below_minimum", {.summary = "averaged less than NCCL_TESTS_MIN_BW allows",
                                           .evidence = {{"average_busbw", *test.below_minimum}}}));
  }
  if (test.copies > 1) {
    findings.push_back(make_finding(
        "log_separate_copies",
        {.summary = fmt::format("ran as {} separate copies, so nothing between them was measured",
                                test.copies)}));
  }
  for (Finding& finding : findings) finding = logged_finding(placed, finding);
  return findings;
}

}  // namespace diag::import
