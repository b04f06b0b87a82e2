#pragma once

#include <gmock/gmock.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "simulation/cluster.hpp"

namespace diag::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// "fail slow_nic node0003/7/rail1 send", for each finding of at least this severity.
inline std::vector<std::string> briefs(const std::vector<Finding>& findings,
                                       Severity least = Severity::kWarn) {
  std::vector<std::string> lines;
  for (const Finding& finding : findings) {
    if (finding.severity < least) continue;
    std::string line = name_of(finding.severity) + " " + finding.id;
    for (const Suspect& suspect : finding.suspects) {
      line += " " + suspect.node;
      if (suspect.rank) line += fmt::format("/{}", *suspect.rank);
      if (suspect.nic) line += "/" + *suspect.nic;
    }
    if (finding.direction.value_or(Direction::kBoth) != Direction::kBoth)
      line += " " + name_of(*finding.direction);
    lines.push_back(std::move(line));
  }
  return lines;
}

inline std::string nic_of(const sim::Cluster& cluster, int rank) {
  return fmt::format("{}/{}/{}", cluster.ranks[rank].node, rank, cluster.nic_name(rank));
}

// Runs the scenario on several seeds, or on as many as NCCL_DIAG_TEST_SEEDS says.
inline void for_seeds(const sim::Design& design, const std::function<void(sim::Cluster&)>& scenario,
                      unsigned seeds = 10) {
  seeds = parse_number<unsigned>(get_env("NCCL_DIAG_TEST_SEEDS").value_or("")).value_or(seeds);
  for (unsigned seed = 1; seed <= seeds; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}, {} nodes", seed, design.nodes));
    sim::Cluster cluster(design, seed);
    scenario(cluster);
  }
}

// Puts `count` nodes, drawn at random, on a second leaf. Returns the names on each.
inline std::vector<std::vector<std::string>> split_leaves(sim::Cluster& cluster, int count) {
  const std::vector<int> order = cluster.shuffled_nodes();
  for (int i = 0; i < count; ++i) cluster.leaf[order[i]] = 1;
  std::vector<std::vector<std::string>> names(2);
  for (size_t node = 0; node < order.size(); ++node)
    names[cluster.leaf[node]].push_back(cluster.nodes[node].name);
  return names;
}

}  // namespace diag::test
