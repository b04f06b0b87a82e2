#pragma once

#include "stall/attribution.hpp"
#include "topology/topology.hpp"

namespace diag::stall {

// The ranks that died, froze, vanished or could not start, as one finding for each node. Pure.
class ProcessFailures {
 public:
  void add(const RankStatus& status);
  // Who waited for the node, and in what. The first account is kept.
  void add_attribution(const std::string& node, const Attribution& attribution);
  bool blames(const std::string& node) const { return nodes_.contains(node); }
  std::vector<Finding> findings(const topology::Topology& topology,
                                const std::vector<Rank>& ranks) const;

 private:
  struct Faults {
    std::vector<RankStatus> ranks;  // earliest first
    Attribution attribution;
  };
  std::map<std::string, Faults> nodes_;
};

// How the coordinator words a connection that went quiet, as opposed to one that was closed.
inline constexpr std::string_view kSilence = "went silent";

}  // namespace diag::stall
