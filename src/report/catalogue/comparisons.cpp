#include "report/catalogue.hpp"

namespace diag {
namespace {

constexpr auto kComparisonsFindings = std::to_array<FindingType>({
    {"regression", Kind::kRegression, Severity::kFail, Remedy::kFixConfig,
     "A collective or a kind of probe lost bandwidth beyond the tolerance and the noise. The "
     "evidence has the sizes and what else changed.",
     "Hold the change back. Undo one difference at a time and compare again."},
    {"new_fault", Kind::kRegression, Severity::kFail, Remedy::kRerun,
     "The new run has a fault that the old one had not. Its id is in the evidence, and its remedy "
     "and action are kept.",
     "That of the fault."},
    {"libraries_compared", Kind::kRegression, Severity::kInfo, Remedy::kNone,
     "The second library is not measurably slower than the first.", "None."},
    {"libraries_not_compared", Kind::kRegression, Severity::kWarn, Remedy::kRerun,
     "The two libraries have no measurement in common.",
     "Do not upgrade on this run. Mend what stopped it, and run it again."},
});

}  // namespace

CatalogueSection comparisons_section() {
  return {"Comparisons", "", {kComparisonsFindings.begin(), kComparisonsFindings.end()}};
}

}  // namespace diag
