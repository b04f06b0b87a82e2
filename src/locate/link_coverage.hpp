#pragma once

#include <set>
#include <unordered_set>

#include "locate/probe.hpp"
#include "topology/topology.hpp"

namespace diag::locate {

// Which NICs and paths have carried a link probe. One that failed was tested too.
class LinkCoverage {
 public:
  void record(const Topology& topology, const Probe& probe, const ProbeResult& result);
  void describe(const Topology& topology, Level level, Coverage& coverage) const;

 private:
  std::unordered_set<int> ranks_;
  std::unordered_set<uint64_t> paths_;
  std::set<std::pair<int, std::string>> pinned_nics_;  // by node
};

}  // namespace diag::locate
