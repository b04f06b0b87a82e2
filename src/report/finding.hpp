#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"

namespace diag {

enum class Kind {
  kSlow,
  kUnreachable,
  kHang,
  kCrash,
  kLost,
  kCorruption,
  kConfig,
  kHardware,
  kRegression,
};
DIAG_NAME_ENUM(Kind, "slow", "unreachable", "hang", "crash", "lost", "corruption", "config",
               "hardware", "regression")

enum class Severity { kInfo, kWarn, kFail };
DIAG_NAME_ENUM(Severity, "info", "warn", "fail")

enum class Scope { kRank, kGpu, kNic, kNode, kPath, kRail, kBoundary, kCluster };
DIAG_NAME_ENUM(Scope, "rank", "gpu", "nic", "node", "path", "rail", "boundary", "cluster")

// Seen from the first suspect.
enum class Direction { kSend, kReceive, kBoth };
DIAG_NAME_ENUM(Direction, "send", "receive", "both")

struct Suspect {
  std::string node;
  std::optional<int> rank;
  std::optional<std::string> nic;
  std::optional<std::string> gpu;  // its PCI address
  bool operator==(const Suspect&) const = default;
};

struct Finding {
  std::string id;  // stable, and listed in docs/findings.md
  Kind kind = Kind::kSlow;
  Severity severity = Severity::kFail;
  Scope scope = Scope::kCluster;
  std::vector<Suspect> suspects;  // a path has its two ends, and a boundary has none
  std::optional<Direction> direction;
  std::optional<std::vector<std::vector<std::string>>> groups;  // a boundary's two sides
  std::string summary;
  Json evidence = Json::object();
  std::string action;
};

// Whether the finding singles out a machine or a part of one. The ends of a path are not at fault.
inline bool blames_node(const Finding& finding) {
  return finding.scope == Scope::kRank || finding.scope == Scope::kGpu ||
         finding.scope == Scope::kNic || finding.scope == Scope::kNode;
}

DIAG_DECLARE_JSON(Suspect);
DIAG_DECLARE_JSON(Finding);

}  // namespace diag
