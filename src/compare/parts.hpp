#pragma once

#include "compare/judge.hpp"

namespace diag::compare {

// The NICs, nodes and paths that got slower, which the median of a series cannot show. `changes`
// are those of the whole series, and a part must have lost more than that.
std::vector<Finding> slower_parts(const std::vector<Series>& all_series, const Side& old,
                                  const Side& now, const std::vector<Change>& changes,
                                  const JudgeOptions& options);

}  // namespace diag::compare
