#pragma once

#include "report/report.hpp"

namespace diag::render {

// The report's file, which must never be left saying more than is known.
class ReportFile {
 public:
  // Writes the first version. Throws InputError, unless the disk is merely full.
  ReportFile(std::string path, const Report& report);
  // A failure is put right by a later save, or by present_report.
  void save(const Report& report) const;

 private:
  std::string path_;
};

// Writes the last version and a summary, and returns the exit code. A report that cannot be written
// goes to standard output, as incomplete.
int present_report(Report report, const std::string& path, bool verbose);

}  // namespace diag::render
