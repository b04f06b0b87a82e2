#include "render/report_file.hpp"

#include <unistd.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "render/text.hpp"
#include "report/io.hpp"
#include "report/previous.hpp"
#include "report/verdict.hpp"

namespace diag::render {

ReportFile::ReportFile(std::string path, const Report& report) : path_(std::move(path)) {
  if (path_ == "-") return;
  try {
    keep_previous_report(path_, report.run.command);
    write_atomically(path_, to_json_text(report));
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOSPC && error.code().value() != EDQUOT) {
      throw InputError(
          fmt::format("cannot write the report to {}: {}", path_, error.code().message()));
    }
    // An earlier run's verdict must not pass for this one's.
    if (std::filesystem::is_regular_file(path_)) unlink(path_.c_str());
  }
}

void ReportFile::save(const Report& report) const {
  try {
    if (path_ != "-") write_report(report, path_);
  } catch (const InputError& error) {
    try_write(STDERR_FILENO, fmt::format("nccl-diag: {}\n", printable(error.what())));
  }
}

int present_report(Report report, const std::string& path, bool verbose) {
  bool on_stdout = path == "-";
  try {
    write_report(report, path);
  } catch (const InputError& error) {
    report.run.finished = false;
    report.findings.push_back(make_finding("report_unwritable", {.summary = error.what()}));
    on_stdout = true;
    try_write(STDOUT_FILENO, to_json_text(report, JsonLayout::kOneLine));
  }
  // Standard output holds one thing: the report, bench's table, or else the summary.
  const int fd = on_stdout || report.run.command == "bench" ? STDERR_FILENO : STDOUT_FILENO;
  try_write(fd, render_text(report, {wants_colour(fd), verbose}));
  if (!on_stdout) try_write(STDERR_FILENO, fmt::format("The report is in {}\n", printable(path)));
  return exit_code_of(report);
}

}  // namespace diag::render
