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
  Finding finding{.id = "log_unfinished",
                  .kind = Kind::kHang,
                  .severity = Severity::kWarn,
                  .summary = "never finished: it hung or was stopped, or the log is cut short",
                  .action = "If the log is whole, run nccl-diag on these nodes to find the cause."};
  if (!error.empty()) {
    finding = {.id = "log_failed",
               .kind = contains(error, "Test timeout")    ? Kind::kHang
                       : contains(error, "network error") ? Kind::kUnreachable
                                                          : Kind::kCrash,
               .summary = "failed",
               .evidence = {{"error", error}},
               .action =
                   "Run nccl-diag on these nodes. The one that reports an error is often not "
                   "the cause."};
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
    findings.push_back({.id = "log_wrong_data",
                        .kind = Kind::kCorruption,
                        .summary = "returned wrong data",
                        .evidence = wrong_data,
                        .action = "Do not train on these nodes. Run nccl-diag to find the rank."});
  }
  if (test.below_minimum) {
    findings.push_back({.id = "log_below_minimum",
                        .summary = "averaged less than NCCL_TESTS_MIN_BW allows",
                        .evidence = {{"average_busbw", *test.below_minimum}},
                        .action = "Run nccl-diag on these nodes to find the slow part."});
  }
  if (test.copies > 1) {
    findings.push_back(
        {.id = "log_separate_copies",
         .kind = Kind::kConfig,
         .severity = Severity::kWarn,
         .summary = fmt::format("ran as {} separate copies, so nothing between them was measured",
                                test.copies),
         .action = "Build nccl-tests with MPI=1, and start it with that MPI's own launcher."});
  }
  for (Finding& finding : findings) finding = logged_finding(placed, finding);
  return findings;
}

}  // namespace diag::import
