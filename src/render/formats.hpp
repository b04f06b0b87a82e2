#pragma once

#include <ctime>

#include "report/report.hpp"

// Each result ends in a newline, unless it is empty.
namespace diag::render {

// One self-contained page.
std::string render_html(const Report& report);
std::string render_junit(const Report& report);
// For the node exporter's textfile collector.
std::string render_prometheus(const Report& report);
// The nodes to drain, one a line. A shell takes each line as one word, and never as an option.
std::string render_suspects(const Report& report);
// For standard error: why that list may not be the whole of today's truth.
std::string render_suspects_caveats(const Report& report, std::time_t now);

}  // namespace diag::render
