#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kComparisonsFindings = std::to_array<FindingType>({
    {"regression", Kind::kRegression, Severity::kFail, Remedy::kFixConfig,
     "A collective or a kind of probe lost bandwidth beyond the tolerance and the noise. The "
     "evidence has the sizes and what else changed. Where one NIC, node or path lost it, that is "
     "the suspect, and the remedy is `rerun`.",
     "Hold the change back. Undo one difference at a time and compare again."},
    {"new_fault", Kind::kRegression, Severity::kFail, Remedy::kRerun,
     "The new run has a fault, or a warning about hardware, that the old one had not on that part. "
     "Its id is in the evidence. Its remedy and action are kept, but a warning drains no node.",
     "That of the fault."},
    {"new_warning", Kind::kRegression, Severity::kWarn, Remedy::kRerun,
     "The new run has another warning that the old one had not. Its id is in the evidence.",
     "That of the warning."},
    {"libraries_compared", Kind::kRegression, Severity::kInfo, Remedy::kNone,
     "The second library is not measurably slower than the first.", "None."},
    {"libraries_not_compared", Kind::kRegression, Severity::kWarn, Remedy::kRerun,
     "The two libraries have no measurement in common, or all are too noisy to show a loss. The "
     "verdict is `incomplete`.",
     "Do not upgrade on this run. Mend what stopped or disturbed it, and run it again."},
});

}  // namespace

CatalogueSection comparisons_section() {
  return {"Comparisons", "", {kComparisonsFindings.begin(), kComparisonsFindings.end()}};
}

}  // namespace diag
