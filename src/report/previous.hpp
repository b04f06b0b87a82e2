#pragma once

#include <string>

namespace diag {

// All commands share one default path. Before `command` writes there, another command's report is
// copied to nccl-diag-report.ITS_COMMAND.json, and standard error says so. A path that the user
// chose is theirs to overwrite. Throws std::system_error.
void keep_previous_report(const std::string& path, const std::string& command);

}  // namespace diag
