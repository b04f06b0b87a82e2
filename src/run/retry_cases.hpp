#pragma once

#include "run/comm.hpp"

// Which operation showed a finding, so that nothing else is run again in its name.
namespace diag::run {

// Corruption comes and goes, so one clean pass proves little.
inline constexpr int kCorruptionChecks = 10;

size_t count_nodes(const RunContext& context, const std::vector<int>& ranks);

// The operation in which a worker of that node failed. Null if none was under way.
const RetryCase* case_of_worker(const RunContext& context, const std::string& node);

// The smallest that showed this finding and none of the other `symptoms`, and can still run.
std::optional<RetryCase> case_of(const RunContext& context, const Finding& finding,
                                 const std::vector<Finding>& symptoms);

// Ends whatever workers the communicators' ranks have. What happens next blames no node.
void start_afresh(RunContext& context, std::vector<Comm>& comms);

}  // namespace diag::run
