#pragma once

#include <string>

#include "report/report.hpp"

namespace diag {

inline constexpr const char* kDefaultReportPath = "nccl-diag-report.json";

enum class JsonLayout { kLinePerItem, kOneLine };

// Ends in a newline.
std::string to_json_text(const Report& report, JsonLayout layout = JsonLayout::kLinePerItem);

// Atomically, or as one line of standard output for "-". Throws InputError with the cause.
void write_report(const Report& report, const std::string& path);

// "-" is standard input. Throws InputError with the cause.
Report read_report(const std::string& path);

}  // namespace diag
