#pragma once

#include "report/io.hpp"

// The steps of read_report, for callers that already hold the text.
namespace diag {

inline constexpr size_t kMostInputBytes = size_t{1} << 30;

// What messages call a path.
inline std::string input_name(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

// Whether the text is JSON, or a log with the start of a report in it.
bool may_hold_report(std::string_view text);

// `text` is a report, or a log whose last report is meant. Throws InputError with `name` and the
// cause. Every rank of a measurement is a position in `ranks`.
Report parse_report(std::string_view text, const std::string& name);

struct ExtractedReport {
  std::string json;  // in the usual layout, with the properties that this version does not know
  int exit_code = 0;
};
ExtractedReport extract_report_json(std::string_view text, const std::string& name);

}  // namespace diag
