#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kLogsFindings = std::to_array<FindingType>({
    {"log_failed", Kind::kCrash, Severity::kFail, Remedy::kRerun,
     "A test ended with an error of NCCL, CUDA or its launcher.",
     "Run nccl-diag on these nodes. The one that reports an error is often not the cause."},
    {"log_unfinished", Kind::kHang, Severity::kWarn, Remedy::kRerun,
     "A test has no closing lines: it hung or was stopped, or the log is cut short. The verdict is "
     "`incomplete`.",
     "If the log is whole, run nccl-diag on these nodes to find the cause."},
    {"log_wrong_data", Kind::kCorruption, Severity::kFail, Remedy::kRerun,
     "`#wrong` is not zero, or values were out of bounds.",
     "Do not train on these nodes. Run nccl-diag to find the rank."},
    {"log_below_minimum", Kind::kSlow, Severity::kFail, Remedy::kRerun,
     "The test rejected its own average, by `NCCL_TESTS_MIN_BW`.",
     "Run nccl-diag on these nodes to find the slow part."},
    {"log_separate_copies", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "Each process ran a test of its own, so nothing between them was measured.",
     "Build nccl-tests with MPI=1, and start it with that MPI's own launcher."},
    {"log_unread", Kind::kConfig, Severity::kWarn, Remedy::kRerun,
     "A row is damaged, or a file holds no test.",
     "Look at each. A damaged row or an empty log can hide a fault."},
});

}  // namespace

CatalogueSection logs_section() {
  return {"Imported logs",
          "A log shows who noticed a fault, not who caused it, so the `log_` findings have no "
          "suspects.",
          {kLogsFindings.begin(), kLogsFindings.end()}};
}

}  // namespace diag
