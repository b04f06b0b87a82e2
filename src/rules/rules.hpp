#pragma once

#include "report/report.hpp"

// Turns facts into findings, and symptoms into causes. All of it is pure.
namespace diag::rules {

// What the nodes' facts, the ranks and the run's options show by themselves.
std::vector<Finding> apply_rules(const Report& report);

// The final list. Each symptom gains the facts that explain it, findings of the rules about the
// same fault are folded into it, and the other findings of the rules follow.
// It ignores report.findings.
std::vector<Finding> attach_causes(const Report& report, std::vector<Finding> symptoms);

// Whether the nodes that have the fault must be left out before any traffic, blamed or not.
bool blocks_traffic(const Finding& finding);
std::vector<std::string> affected_nodes(const Finding& finding);

// The health that was not read, with the best verdict that each gap allows.
std::vector<Gap> unread_facts(const Report& report);
// What no level tests of these machines. These gaps have no verdict.
std::vector<Gap> never_tested(const Report& report);

// Every type that apply_rules can emit, and every further cause that attach_causes can name.
CatalogueSection rules_section();
CatalogueSection causes_section();

}  // namespace diag::rules
