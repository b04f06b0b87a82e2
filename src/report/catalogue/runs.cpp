#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kRunsFindings = std::to_array<FindingType>({
    {"collective_failed", Kind::kUnreachable, Severity::kFail, Remedy::kDrain,
     "A collective failed with every rank alive and inside it, and no retest located the cause. "
     "The remedy is `rerun` unless it recurs inside one node.",
     "`--level full` tests every pair of nodes. If they all pass, look at the NCCL settings and at "
     "traffic between rails."},
    {"collective_failed_once", Kind::kUnreachable, Severity::kFail, Remedy::kRerun,
     "A collective failed, and passed when repeated.",
     "`--duration 600` repeats the tests, to catch an intermittent fault."},
    {"collective_wrong_data", Kind::kCorruption, Severity::kFail, Remedy::kDrain,
     "Wrong data that no retest located. The receiver is a suspect only if others got the same "
     "data intact. The remedy is `rerun` unless it recurs on the same suspect.",
     "Do not train on these GPUs. `nccl-diag run --duration 600` tries to locate it."},
    {"teardown_failed", Kind::kUnreachable, Severity::kWarn, Remedy::kFixConfig,
     "A communicator worked, and could not be closed.",
     "Jobs may hang as they end. Try another NCCL version."},
    {"window_failed", Kind::kConfig, Severity::kFail, Remedy::kReset,
     "`ncclCommWindowRegister`, its communicator's set-up, or the collective on its window, "
     "failed. The remedy is `rerun` unless it recurs on a node that stands out.",
     "Jobs that use symmetric memory will fail. Read the interconnect state in the evidence: "
     "fabric, NVLinks, P2P and IMEX."},
    {"window_hung", Kind::kHang, Severity::kFail, Remedy::kReset, "The same, where it hung.",
     "Jobs that use symmetric memory will fail. Read the interconnect state in the evidence: "
     "fabric, NVLinks, P2P and IMEX."},
    {"window_silently_not", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "NCCL reported success and gave no window, and no setting says why.",
     "Symmetric kernels will not be used. Read NCCL's log at the level INFO."},
    {"bench_below_floor", Kind::kSlow, Severity::kFail, Remedy::kRerun,
     "The sweep's mean is below 90% of `NCCL_TESTS_MIN_BW`.",
     "`nccl-diag run` tests the nodes in pairs, to locate it."},
    {"run_no_gpu", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "The cpu backend ran. Only a note if it was asked for.",
     "To test GPUs, run where the GPUs and their driver are visible."},
    {"run_one_rank", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig, "One rank sends nothing.",
     "Run on two GPUs or more."},
    {"run_gpus_without_rank", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "A node has more GPUs than ranks. Only a note in `bench`.", "Start one rank for each GPU."},
    {"run_host_verification", Kind::kConfig, Severity::kInfo, Remedy::kNone,
     "The driver cannot load the kernels, so data is verified on the host.",
     "None. The checks take longer, and the timings are not affected."},
    {"run_settings_overridden", Kind::kConfig, Severity::kInfo, Remedy::kNone,
     "Some of the site's settings were replaced.", "None. The machines keep their settings."},
    {"report_unwritable", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "The report went to standard output.",
     "Take the report from standard output, and free the disk."},
    {"report_shortened", Kind::kConfig, Severity::kWarn, Remedy::kFixConfig,
     "The report was too long for the log. `evidence.left_out` lists what that copy lacks.",
     "For the whole report, give --report a path on a volume."},
    {"verdict_without_finding", Kind::kConfig, Severity::kFail, Remedy::kRerun,
     "A report's verdict is worse than its findings, so some were removed.",
     "Findings were removed from this file. Read the original report."},
});

}  // namespace

CatalogueSection runs_section() {
  return {
      "Whole collectives, and the run itself", "", {kRunsFindings.begin(), kRunsFindings.end()}};
}

}  // namespace diag
