#pragma once

#include "compare/compare.hpp"
#include "import/import.hpp"
#include "render/formats.hpp"
#include "render/text.hpp"
#include "report/read.hpp"
#include "report/verdict.hpp"

namespace diag::test {

// What must hold for any bytes at all: they are refused with InputError, or give a report that
// reads back, renders without a terminal escape and is no regression against itself.
// Throws anything else that goes wrong.
inline void check_input(std::string_view text) {
  Report report;
  try {
    if (import::is_report(text)) {
      report = parse_report(text, "input");
    } else {
      import::Importer importer;
      importer.add_log("input", text);
      report = importer.finish();
    }
  } catch (const InputError&) {
    return;
  }
  const Report read = parse_report(to_json_text(report), "output");
  const compare::Comparison comparison = compare::compare(read, read, compare::kDefaultTolerance);
  const std::string shown =
      render::render_text(read) + render::render_text(read, {.verbose = true}) +
      render::render_html(read) + render::render_junit(read) + render::render_prometheus(read) +
      compare::render_comparison(comparison, false);
  if (verdict_of(read) != verdict_of(report)) throw std::logic_error("the verdict changed");
  if (!comparison.findings.empty()) throw std::logic_error("slower than itself");
  if (shown.find('\x1b') != std::string::npos) throw std::logic_error("an escape got through");
}

}  // namespace diag::test
