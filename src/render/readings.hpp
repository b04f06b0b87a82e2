#pragma once

#include "report/finding.hpp"

namespace diag::render {

// At most three things that were measured, each against what was expected. The most telling first.
std::vector<std::string> readings_of(const Finding& finding);
// "key: value" for each item of evidence. Lists stop at `most` items.
std::vector<std::string> evidence_of(const Finding& finding, size_t most);

}  // namespace diag::render
