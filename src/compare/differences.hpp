#pragma once

#include "compare/compare.hpp"

namespace diag::compare {

// Versions, settings, transports and hardware. What either report does not know is not a change.
std::vector<Difference> differences_between(const Report& old, const Report& now);

}  // namespace diag::compare
