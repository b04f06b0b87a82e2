#pragma once

#include "report/report.hpp"

namespace diag::render {

// The GPUs and NICs of each NUMA node, as HTML. Nodes that are alike share one drawing.
std::string layouts_html(const Report& report);

}  // namespace diag::render
