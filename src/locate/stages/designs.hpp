#pragma once

#include "locate/probe.hpp"

namespace diag::locate {

// By rank: a number that is equal for ranks whose links should be equally fast.
std::vector<int> link_classes(const Topology& topology);

}  // namespace diag::locate
