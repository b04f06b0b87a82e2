#pragma once

#include "import/import.hpp"
#include "support/support.hpp"

namespace diag::test {

inline Report imported(const std::string& text) {
  import::Importer importer;
  importer.add_log("log", text);
  return importer.finish();
}

// The lines before the table's rows, for one rank on each host.
inline std::string log_heading(const std::vector<std::string>& hosts) {
  std::string text = "# nThread 1 nGpus 1 minBytes 8 warmup iters: 5 iters: 20 agg iters: 1\n";
  for (size_t i = 0; i < hosts.size(); ++i) {
    text += fmt::format("#  Rank {} Group 0 Pid 7 on {} device 0 [0000:1b:00] H100\n", i, hosts[i]);
  }
  return text + "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n";
}

inline const std::string kLogFooter = "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n";

inline std::vector<std::string> ids_of(const Report& report) {
  std::vector<std::string> ids;
  ids.reserve(report.findings.size());
  for (const Finding& finding : report.findings) ids.push_back(finding.id);
  return ids;
}

}  // namespace diag::test
