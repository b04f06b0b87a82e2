#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kLogsFindings = std::to_array<FindingType>({
    {"log_failed", Kind::kCrash, Severity::kFail, Remedy::kRerun,
     "A test ended with an error of NCCL, CUDA or its launcher. An error of a node's own GPU or "
     "software has that node as its suspect, which is taken out only if it recurs with other "
     "partners.",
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
     "Each process ran a test of its own, so nothing between them was measured. The verdict is "
     "`incomplete`.",
     "Build nccl-tests with MPI=1, and start it with that MPI's own launcher."},
    {"log_one_rank", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "A test had one rank, which sends nothing.",
     "Run it on two GPUs or more: with -g, or with more processes under MPI."},
    {"log_same_host_name", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "A GPU's address repeats under one host name, so machines share the name or ranks a GPU.",
     "Give each machine or container a host name of its own, so that a fault can be placed."},
    {"log_cliff", Kind::kSlow, Severity::kWarn, Remedy::kRerun,
     "At a size of 8 MiB or more, `busbw` is under a third of what a smaller size reached.",
     "Run the test again. If it repeats, run nccl-diag on these nodes to find the slow part."},
    {"log_unread", Kind::kConfig, Severity::kWarn, Remedy::kRerun,
     "A row is damaged, or a file holds no test. The verdict is `incomplete`.",
     "Look at each. A damaged row or an empty log can hide a fault."},
});

}  // namespace

CatalogueSection logs_section() {
  return {"Imported logs",
          "A log shows who noticed a fault, not who caused it, so one sighting takes no node out. "
          "Tests that ended alike are one finding.",
          {kLogsFindings.begin(), kLogsFindings.end()}};
}

}  // namespace diag
