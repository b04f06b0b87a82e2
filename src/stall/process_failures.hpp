#pragma once

#include "stall/attribution.hpp"
#include "topology/topology.hpp"

namespace diag::stall {

// How a rank was lost, as the error of its reply.
inline constexpr std::string_view kSilence = "went silent";
inline constexpr std::string_view kNoGoodbye = "ended without a word";
inline constexpr std::string_view kTermination = "was terminated";
inline constexpr std::string_view kAbsence = "never reached rank 0";

// `silent_s` is how long nothing had been heard of it.
worker::Reply lost_reply(std::string_view how, double silent_s = 0);

// What went wrong with one node's processes.
struct NodeFailures {
  std::vector<RankStatus> lost;     // agents, earliest first
  std::vector<RankStatus> workers;  // likewise
  Attribution attribution;
  std::optional<bool> recurred;  // in a fresh worker, once that was tried
};

// The ranks that died, froze, vanished or could not start, as findings. Pure.
class ProcessFailures {
 public:
  void add(const RankStatus& status);
  // Who waited for the node, and in what. The first account is kept.
  void add_attribution(const std::string& node, const Attribution& attribution);
  void add_retest(const std::string& node, bool recurred) { nodes_.at(node).recurred = recurred; }
  bool blames(const std::string& node) const { return nodes_.contains(node); }
  std::vector<int> failed_workers(const std::string& node) const;
  std::vector<Finding> findings(const topology::Topology& topology,
                                const std::vector<Rank>& ranks) const;

 private:
  std::map<std::string, NodeFailures> nodes_;
};

}  // namespace diag::stall
