#pragma once

#include "report/report.hpp"

namespace diag {

// The verdict, the findings, the headline bandwidths, and what was not tested. Ends in a newline.
std::string render_text(const Report& report, bool colour);

// Whether the descriptor is a terminal whose user has not turned colour off with NO_COLOR.
bool wants_colour(int fd);

}  // namespace diag
