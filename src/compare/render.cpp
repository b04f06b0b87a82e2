#include "base/text.hpp"
#include "compare/compare.hpp"
#include "report/shape.hpp"
#include "report/verdict.hpp"

namespace diag::compare {
namespace {

std::string comparison_headline(const Comparison& comparison, bool colour) {
  const int code = exit_code_of(comparison);
  std::string word =
      std::array{"NO REGRESSION", "REGRESSION", "NOTHING COMPARABLE", "INCOMPLETE"}.at(code);
  if (colour) word = fmt::format("\x1b[1;{}m{}\x1b[0m", std::array{32, 31, 33, 33}.at(code), word);
  if (comparison.compared == 0) return word + "\n";
  const size_t slower =
      std::ranges::count_if(comparison.changes, [](const Change& c) { return c.change < 0; });
  std::string text = fmt::format("{}  {} slower and {} faster of {} compared, tolerance {:g}%\n",
                                 word, slower, comparison.changes.size() - slower,
                                 comparison.compared, 100 * comparison.tolerance);
  if (comparison.cut_short) text += "The new run did not finish.\n";
  if (comparison.too_noisy > 0) {
    text += fmt::format("Too noisy to show a loss of {:g}%: {} of the rest.\n",
                        200 * comparison.tolerance, comparison.too_noisy);
  }
  return text;
}

std::string change_tables(const std::vector<Change>& changes) {
  std::string text;
  const std::string* series = nullptr;
  for (const Change& change : changes) {
    if (series == nullptr || *series != change.series) {
      text += fmt::format("\n{}\n  {:<20} {:>10} {:>10} {:>8} {:>7}\n", printable(change.series),
                          "size", "old GB/s", "new GB/s", "change", "noise");
    }
    series = &change.series;
    const std::string size = change.bytes ? format_bytes(*change.bytes) : "overall";
    text += fmt::format("  {:<20} {:>10.4g} {:>10.4g} {:>+7.1f}% {:>6.1f}%\n",
                        size + (change.in_place ? " in place" : ""), change.old_busbw,
                        change.new_busbw, 100 * change.change, 100 * change.noise);
  }
  return text;
}

}  // namespace

std::string render_comparison(const Comparison& comparison, bool colour) {
  std::string text = comparison_headline(comparison, colour);
  if (!comparison.findings.empty()) text += "\n";
  for (const Finding& finding : comparison.findings) {
    text += "  " + printable(finding.summary) + "\n";
  }
  if (!comparison.differences.empty()) text += "\nAlso changed\n";
  for (const auto& [what, before, after] : comparison.differences) {
    text += printable(fmt::format("  {}: {} -> {}", what, before, after)) + "\n";
  }
  text += change_tables(comparison.changes);
  if (!comparison.not_compared.empty()) text += "\nNot compared\n";
  for (const Gap& gap : comparison.not_compared) {
    text += printable(fmt::format("  {}: {}", gap.what, gap.reason)) + "\n";
  }
  return text;
}

}  // namespace diag::compare
