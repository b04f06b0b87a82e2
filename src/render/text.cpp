#include "render/text.hpp"

#include <unistd.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "render/summary.hpp"

namespace diag::render {
namespace {

// With these, a report with no warning or fault takes at most 24 lines.
constexpr size_t kMostNotes = 3;
constexpr size_t kMostHeadlines = 10;
constexpr size_t kMostGaps = 4;
constexpr size_t kMostNames = 12;
constexpr size_t kLineWidth = 100;

std::string badge(std::string word, bool colour) {
  const char* style = word == "fail"   ? "1;31"
                      : word == "pass" ? "1;32"
                      : word == "info" ? "1"
                                       : "1;33";
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", style, word) : word;
}

// At most `most` lines, of which the last may count the rest.
std::string first_lines(std::vector<std::string> lines, size_t most) {
  if (lines.size() > most) {
    lines[most - 1] = fmt::format("  and {} more in the report", lines.size() - most + 1);
    lines.resize(most);
  }
  return lines.empty() ? "" : join(lines, "\n") + "\n";
}

std::string finding_text(const Finding& finding, bool colour) {
  std::string text = fmt::format("\n{}  {} [{}]\n", badge(name_of(finding.severity), colour),
                                 printable(finding.summary), printable(finding.id));
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<10}{}\n", label, printable(value));
  };
  add("Where", place_of(finding, kMostNames));
  std::vector<std::string> lines;
  for (const std::string& item : evidence_of(finding, kMostNames / 2)) {
    if (lines.empty() || lines.back().size() + item.size() + 14 > kLineWidth) {
      lines.push_back(item);
    } else {
      lines.back() += "; " + item;
    }
  }
  for (const std::string& line : lines) add(&line == lines.data() ? "Evidence" : "", line);
  add("Action", finding.action);
  return text;
}

std::string bandwidth_text(const Report& report) {
  const std::vector<Headline> headlines = headlines_of(report);
  if (headlines.empty()) return "";
  size_t width = 20;
  for (const Headline& headline : headlines) width = std::max(width, label_of(headline).size());
  width = std::min(width, kLineWidth / 2);
  std::vector<std::string> lines;
  lines.reserve(headlines.size());
  for (const Headline& headline : headlines) {
    lines.push_back(fmt::format("  {:<{}} {:>9} {:>9}  {}", printable(label_of(headline)), width,
                                format_figure(headline.busbw), format_figure(headline.lowest_busbw),
                                expectation_of(headline)));
  }
  return fmt::format("\n{:<{}} {:>9} {:>9}  expected\n", "Bus bandwidth, GB/s", width + 2, "median",
                     "lowest") +
         first_lines(lines, kMostHeadlines);
}

std::string coverage_text(const Coverage& coverage) {
  std::string text;
  const std::string tested = coverage_sentence(coverage);
  if (!tested.empty()) text += "Tested " + tested + "\n";
  std::map<std::string, std::vector<std::string>> by_reason;
  std::vector<std::string> reasons;
  for (const Gap& gap : coverage.not_tested) {
    if (!by_reason.contains(gap.reason)) reasons.push_back(gap.reason);
    by_reason[gap.reason].push_back(gap.what);
  }
  std::vector<std::string> lines;
  lines.reserve(reasons.size());
  for (const std::string& reason : reasons) {
    lines.push_back(printable(fmt::format("  {}: {}", join_some(by_reason[reason], 3), reason)));
  }
  if (!lines.empty()) text += "Not tested\n" + first_lines(lines, kMostGaps);
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

std::string render_text(const Report& report, bool colour) {
  std::string text = fmt::format("{}  {} ({})\n", badge(name_of(verdict_of(report)), colour),
                                 verdict_sentence(report), printable(run_sentence(report)));
  const std::vector<std::string> drain = nodes_to_drain(report);
  if (!drain.empty()) text += "Nodes to drain: " + printable(join_some(drain, kMostNames)) + "\n";
  std::vector<std::string> notes;
  for (const Finding* finding : findings_by_severity(report)) {
    if (finding->severity == Severity::kInfo) {
      notes.push_back(badge("info", colour) + "  " + printable(finding->summary));
    } else {
      text += finding_text(*finding, colour);
    }
  }
  if (!notes.empty()) text += "\n" + first_lines(notes, kMostNotes);
  return text + bandwidth_text(report) + coverage_text(report.coverage);
}

void print_output(std::string_view text, int fd) {
  try {
    write_all(fd, text);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::broken_pipe) throw;
  }
}

bool wants_colour(int fd) {
  return isatty(fd) == 1 && !get_env("NO_COLOR") && get_env("TERM") != "dumb";
}

}  // namespace diag::render
