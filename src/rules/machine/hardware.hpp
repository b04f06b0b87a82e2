#pragma once

#include <set>

#include "rules/machine/machine_type.hpp"

namespace diag::rules {

// One way in which one node falls short of its machine type.
struct Shortfall {
  std::string id;
  Scope scope = Scope::kNode;
  std::vector<Suspect> suspects;
  std::string found;  // "7 GPUs". Nodes with the same id and text differ alike.
  std::string expected;
  std::optional<std::string> withheld;  // the action, if the node has what the job was not given
};

struct NodeComparison {
  std::vector<Shortfall> shortfalls;
  std::set<std::string> unread;  // expected facts that the node did not give
};

NodeComparison compare_hardware(const MachineType& type, const Node& node);

}  // namespace diag::rules
