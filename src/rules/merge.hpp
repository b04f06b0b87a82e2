#pragma once

#include "report/finding.hpp"

namespace diag::rules {

// Whether `--suspects` lists its nodes.
bool drains(const Finding& finding);

// One finding for symptoms that have the same cause.
Finding merge_symptoms(std::vector<Finding> symptoms, size_t cluster_nodes);

// Failures that would drain most nodes for one cause become one finding. Slowness stays as it is:
// each of those nodes was measured beside a fast partner.
std::vector<Finding> fold_widespread_causes(std::vector<Finding> findings, size_t cluster_nodes);

}  // namespace diag::rules
