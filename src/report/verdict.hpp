#pragma once

#include <map>

#include "report/report.hpp"

// The rules of a verdict. All of it is derived, so it cannot disagree with the findings and gaps.
namespace diag {

// A fault outranks a gap, since it stands whatever else went untested.
Verdict verdict_of(const Report& report);
int exit_code_of(const Report& report);

enum class NodeVerdict { kPass, kWarn, kUntested, kFail };
DIAG_NAME_ENUM(NodeVerdict, "pass", "warn", "untested", "fail")

// Of each of report.nodes, by name.
std::map<std::string, NodeVerdict> node_verdicts(const Report& report);

// What --suspects prints: the nodes of the failures whose remedy is drain or reset.
std::vector<std::string> nodes_to_drain(const Report& report);

// Whether so many nodes have the same error that it has one cause, and is the fault of none.
inline bool is_widespread(size_t affected, size_t nodes) {
  return affected > 1 && affected * 2 > nodes;
}

}  // namespace diag
