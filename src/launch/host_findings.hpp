#pragma once

#include "launch/host_check.hpp"

// What follows from the hosts' answers. Pure.
namespace diag::launch {

// The name by which findings know it.
inline const std::string& node_of(const HostEntry& host) {
  return host.node.empty() ? host.name : host.node;
}

// Whether ssh, in these words, found nothing at the host's address.
bool says_no_answer(std::string_view complaint);

// For the hosts that did not come up. `launcher` is the node on which this process runs.
std::vector<Finding> describe_absent_hosts(const std::vector<HostStatus>& statuses,
                                           const std::string& launcher, bool were_up);

struct RankPlan {
  std::vector<HostEntry> hosts;  // each with its slots
  std::optional<Gap> uncounted;  // the hosts whose number of ranks is a guess
};
RankPlan plan_ranks(const std::vector<HostStatus>& answered, const LaunchJob& job);

}  // namespace diag::launch
