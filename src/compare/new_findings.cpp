#include "compare/new_findings.hpp"

namespace diag::compare {
namespace {

// One for each part that it names, so that a finding is not new for having lost one of them.
std::vector<std::string> part_keys_of(const Finding& finding) {
  std::vector<std::string> keys;
  const auto add = [&](const Suspect& part) {
    keys.push_back(finding_key({.id = finding.id, .suspects = {part}}));
  };
  if (blames_node(finding)) std::ranges::for_each(finding.suspects, add);
  if (keys.empty()) keys.push_back(finding_key(finding));
  for (const std::string& node : finding.nodes.value_or(std::vector<std::string>())) add({node});
  return keys;
}

Finding as_new(Finding finding) {
  const bool fails = finding.severity == Severity::kFail;
  // A GPU that now throttles is a loss even if no probe feels it, but no reason to drain its node.
  const bool worse_hardware = !fails && finding.kind == Kind::kHardware;
  if (worse_hardware) {
    finding.severity = Severity::kFail;
    if (takes_node_out(finding.remedy)) finding.remedy = Remedy::kRerun;
  }
  finding.evidence = {{"finding", finding.id}};
  finding.id = fails || worse_hardware ? "new_fault" : "new_warning";
  finding.kind = Kind::kRegression;
  finding.summary =
      fmt::format("Only the new run has this {}: {}", fails ? "fault" : "warning", finding.summary);
  return finding;
}

}  // namespace

std::vector<Finding> new_findings(const Report& old, const Report& now) {
  std::map<std::string, Severity> known;
  for (const Finding& finding : old.findings) {
    for (const std::string& key : part_keys_of(finding)) {
      known[key] = std::max(known[key], finding.severity);
    }
  }
  std::vector<Finding> findings;
  for (const Finding& finding : now.findings) {
    const auto is_worse = [&](const std::string& key) { return finding.severity > known[key]; };
    if (std::ranges::any_of(part_keys_of(finding), is_worse)) findings.push_back(as_new(finding));
  }
  return findings;
}

}  // namespace diag::compare
