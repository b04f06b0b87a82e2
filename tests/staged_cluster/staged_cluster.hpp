#pragma once

#include <deque>

#include "rules/rules.hpp"
#include "standin_nvml/staged_machine.hpp"

namespace diag::test {

// A cluster whose facts come from staged trees and the NVML stand-in, and whose paths come from
// NCCL log lines, all through the production code. Nodes are node0, node1, ... with two GPUs each.
class StagedCluster {
 public:
  explicit StagedCluster(int nodes = 4) : machines(nodes) {}

  // Collects the facts. Every rank has opened its GPU with NCCL 2.28.9.
  StagedCluster& take_inventory();
  // Each rank logs a channel through its own NIC, unless `ways` has another, as "NET/IB/0".
  StagedCluster& traffic(const std::map<int, std::string>& ways = {});
  // The samples under load, and the second collection.
  StagedCluster& after_traffic();
  void warn(int rank, const std::string& source, const std::string& text);

  Suspect at(int rank) const;  // with its GPU and NIC
  Finding symptom(Kind kind, Scope scope, const std::vector<int>& ranks,
                  Json evidence = Json::object()) const;
  std::vector<Finding> explained(std::vector<Finding> symptoms = {}) const {
    return rules::attach_causes(report, std::move(symptoms));
  }

  std::deque<StagedMachine> machines;
  std::string nvml_faults;
  Report report;

 private:
  Node collect(size_t node) const;
};

// "fail nic node1/mlx5_0 odd_link_rate", with the cause in place of the id if one was named.
std::vector<std::string> brief(const std::vector<Finding>& findings);

}  // namespace diag::test
