#pragma once

#include "rules/cluster_facts.hpp"

namespace diag::rules {

// Why nothing is known of the health of a GPU node's GPUs. Empty if NVML listed them.
std::optional<Unknown> why_no_gpu_health(const NodeView& view);

}  // namespace diag::rules
