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

// Whether the nodes of the finding's suspects must be left out before any traffic.
bool blocks_traffic(const Finding& finding);

// Every type that apply_rules can emit, and every further cause that attach_causes can name.
CatalogueSection rules_section();
CatalogueSection causes_section();

}  // namespace diag::rules
