#pragma once

#include "base/process.hpp"
#include "run/options.hpp"

// The site's NCCL settings that a run replaces. An environment variable also beats nccl.conf.
namespace diag::run {

enum class Reach {
  kEverything,
  kProbes,        // the world sweep keeps the site's value, since training has it too
  kPartialNodes,  // the probes, and any other communicator that lacks one of a node's GPUs
};

struct Override {
  std::string name;
  std::string value;  // blank for NCCL's default
  Reach reach;
  std::string reason;
  std::string site_value;
};

// From the nodes' facts. Each holds on all nodes, because the ranks of a communicator must agree.
std::vector<Override> choose_overrides(const Report& report, const RunOptions& options);
Finding describe_overrides(const std::vector<Override>& overrides);

// What the settings turn off, although the machines have it.
std::vector<Gap> features_turned_off(const Report& report);

}  // namespace diag::run
