#pragma once

#include "simulation/cluster.hpp"

// A random cluster with a random mix of faults, and whether its verdict is right.
namespace diag::sim {

struct Trial {
  std::string staging;  // in words
  Report report;
  std::vector<std::string> wrongly_drained;
  bool has_steady_loss = false;  // of 20% or more, on a NIC, a GPU or a node
  bool is_healthy = false;
  int slow_nodes = 0;  // with such a loss
  int slow_nodes_drained = 0;

  bool wrongly_passed() const;
};

Trial run_trial(unsigned seed, int most_nodes);

}  // namespace diag::sim
