#include "golden.hpp"
#include "simulation/cluster.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

using Mishap = void (*)(sim::Cluster&, int rank, double share);

const std::vector<Mishap> kMishaps = {
    [](sim::Cluster&, int, double) {},
    [](sim::Cluster& c, int rank, double share) {
      c.nic(rank) = {share, 1};
    },
    [](sim::Cluster& c, int rank, double) {
      c.nic(rank) = {0, 0};
    },
    [](sim::Cluster& c, int rank, double share) { c.node_rate[c.node_of(rank)] = share; },
    [](sim::Cluster& c, int rank, double share) { c.gpus[rank].nvlink = share; },
    [](sim::Cluster& c, int rank, double) { c.gpus[rank].nvlink = 0; },
    [](sim::Cluster& c, int rank, double share) { c.gpus[rank].pcie = share; },
    [](sim::Cluster& c, int rank, double) { c.gpus[rank].latency = 20; },
    [](sim::Cluster& c, int rank, double share) { c.gpus[rank].corrupts_arrivals = share; },
    [](sim::Cluster& c, int rank, double share) {
      for (const Rank& other : c.ranks) {
        if (other.local_rank == c.ranks[rank].local_rank) c.nic(other.rank) = {share, share};
      }
    },
    [](sim::Cluster& c, int rank, double) {
      for (const Rank& other : c.ranks) {
        if (other.local_rank == c.ranks[rank].local_rank) c.nic(other.rank) = {0, 0};
      }
    },
    [](sim::Cluster& c, int, double share) {
      for (size_t node = 0; node < c.leaf.size(); ++node) c.leaf[node] = node % 2;
      c.trunk_links = share;
    },
    [](sim::Cluster& c, int rank, double share) {
      for (const Rank& from : c.ranks) {
        for (const Rank& to : c.ranks) {
          if (c.node_of(from.rank) == c.node_of(rank) && c.node_of(to.rank) == 0) {
            c.paths[{from.rank, to.rank}] = share;
          }
        }
      }
    },
};

Report simulate(unsigned seed) {
  sim::Design design{.nodes = 2 + static_cast<int>(seed * 5 % 11),
                     .ranks_per_node = 2 + 2 * static_cast<int>(seed % 2),
                     .nics_per_rank = seed % 5 == 0 ? 2 : 1,
                     .ranks_per_nic = seed % 5 == 1 ? 2 : 1};
  if (seed % 7 == 0) design = sim::lab_design(design.nodes);
  if (seed % 17 == 0) design.efficiency = 0.4;
  sim::Cluster cluster(design, seed);
  const auto add_mishap = [&](size_t which) {
    const int rank = cluster.pick(static_cast<int>(cluster.ranks.size()));
    kMishaps[which % kMishaps.size()](cluster, rank, 0.2 + 0.7 * cluster.uniform());
  };
  add_mishap(seed);
  if (seed > 2 * kMishaps.size()) add_mishap(cluster.pick(100));

  Report report{.run = {.finished = true}};
  locate::Locator locator(cluster.nodes, cluster.ranks,
                          {static_cast<Level>(seed % 3), design.backend});
  cluster.run(locator, &report);
  if (seed % 4 == 0) {
    locator.repeat();
    cluster.run(locator, &report);
  }
  return report;
}

TEST(Golden, SeededSimulations) { expect_golden("simulations", 39, simulate); }

}  // namespace
}  // namespace diag::test
