// Faults that are widespread, erratic, hidden in noise, or on a path that only the world crosses.
#include <numeric>

#include "locate/search/pairing.hpp"
#include "report/verdict.hpp"
#include "scenario.hpp"
#include "simulation/trial.hpp"

namespace diag::test {
namespace {

using sim::Cluster;
using sim::lab_design;

TEST(Verdicts, RandomFaultsNeverDrainAHealthyNodeOrPassASteadyLoss) {
  for (unsigned seed = 1; seed <= 150; ++seed) {
    const sim::Trial trial = sim::run_trial(seed, 24);
    EXPECT_THAT(trial.wrongly_drained, IsEmpty()) << seed << ": " << trial.staging;
    EXPECT_FALSE(trial.wrongly_passed()) << seed << ": " << trial.staging;
  }
}

// Each position has three partners and the pairs connect all, so only two-colourable pairs could
// leave a half with none.
TEST(Widespread, EachHalfOfTheNodesHoldsATestedPair) {
  for (int count = 4; count <= 300; count += 2) {
    std::vector<int> side(2UL * count);  // a position, and its opposite
    std::iota(side.begin(), side.end(), 0);
    const auto root = [&](int at) {
      while (side[at] != at) at = side[at];
      return at;
    };
    for (const int round : {0, 1, 2}) {
      for (const auto [a, b] : locate::near_and_far(count, round, 0)) {
        side[root(a)] = root(b + count);
        side[root(b)] = root(a + count);
      }
    }
    for (int at = 0; at < 2 * count; ++at) ASSERT_EQ(root(at), root(0)) << count;
  }
}

TEST(Widespread, EveryOtherNodeSlowNamesExactlyThose) {
  for (const int nodes : {4, 5, 8, 16, 30}) {
    for (const Level level : {Level::kQuick, Level::kStandard}) {
      for_seeds(
          lab_design(nodes),
          [&](Cluster& cluster) {
            std::vector<std::string> slow;
            for (int node = 1; node < nodes; node += 2) {
              cluster.node_rate[node] = 0.6;
              slow.push_back("fail slow_node " + cluster.nodes[node].name);
            }
            EXPECT_EQ(briefs(cluster.diagnose(level).findings), slow);
          },
          2);
    }
  }
}

TEST(Widespread, TheFewSoundPairsAreRetestedIfTheirRoundDipped) {
  sim::Design design = lab_design(16);
  design.noise.round_dip = 0.16;
  for_seeds(design, [](Cluster& cluster) {
    std::vector<std::string> slow;
    for (int node = 1; node < 16; node += 2) {
      cluster.node_rate[node] = 0.6;
      slow.push_back(cluster.nodes[node].name);
    }
    cluster.before_round = [&](int round, const locate::Round&) {
      cluster.design.noise.round_dip_chance = round == 3 ? 1 : 0;
    };
    const Report report = cluster.run_all();
    EXPECT_EQ(nodes_to_drain(report), slow);
    EXPECT_THAT(briefs(report.findings),
                testing::Not(testing::Contains(testing::HasSubstr("slow_nic"))));
  });
}

TEST(Widespread, OneFastPairDrainsNoOne) {
  Cluster cluster(lab_design(8, 1), 1);
  cluster.design.noise.same_leaf_gain = 2;
  for (int node = 2; node < 8; ++node) cluster.leaf[node] = node;
  const Report report = cluster.run_all();
  EXPECT_THAT(briefs(report.findings), ElementsAre("fail slow_cluster"));
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST(Widespread, AFastReadingThatDoesNotRepeatChangesNothing) {
  Cluster cluster(lab_design(16), 1);
  cluster.before_round = [&](int round, const locate::Round&) {
    cluster.design.noise.same_leaf_gain = round == 1 ? 2 : 1;
  };
  for (int node = 2; node < 16; ++node) cluster.leaf[node] = node;
  EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
}

TEST(Erratic, ANicThatIsSlowInEveryOtherRoundIsNamed) {
  for (const int nodes : {4, 6, 16}) {
    for_seeds(lab_design(nodes), [&](Cluster& cluster) {
      const int rank = cluster.pick(2 * nodes);
      const int phase = cluster.pick(2);
      cluster.before_round = [&](int round, const locate::Round&) {
        const double share = round % 2 == phase ? 0.3 : 1;
        cluster.nic(rank) = {share, share};
      };
      const Report report = cluster.run_all();
      EXPECT_THAT(briefs(report.findings),
                  ElementsAre("fail intermittent_nic " + nic_of(cluster, rank)));
      EXPECT_THAT(nodes_to_drain(report), ElementsAre(cluster.ranks[rank].node));
    });
  }
}

TEST(Erratic, LostPacketsNameANicThatKeepsItsRate) {
  for_seeds(lab_design(6), [](Cluster& cluster) {
    const int rank = cluster.pick(12);
    cluster.nic(rank) = {.send = 0.95, .receive = 0.95, .loss = 0.05};
    EXPECT_THAT(briefs(cluster.diagnose().findings),
                ElementsAre("fail lossy_nic " + nic_of(cluster, rank)));
    cluster.nic(rank) = {.loss = 0.006};
    EXPECT_THAT(briefs(cluster.diagnose().findings),
                ElementsAre("warn lossy_nic " + nic_of(cluster, rank)));
    cluster.nic(rank) = {.send = 0.5, .receive = 0.5, .loss = 0.05};
    EXPECT_THAT(briefs(cluster.diagnose().findings),
                ElementsAre("fail slow_nic " + nic_of(cluster, rank)));
  });
}

TEST(Erratic, ANodeThatIsSlowInsideTwoTimesInThreeIsNamed) {
  Cluster cluster({.nodes = 8, .ranks_per_node = 2}, 1);
  cluster.before_round = [&](int round, const locate::Round&) {
    cluster.gpus[6].nvlink = round % 3 == 2 ? 1 : 0.5;
  };
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail intermittent_node node0003"));
}

TEST(Noise, ThatCouldHideAFailingLossIsIncompleteOnGpusAndWarnsOnTcp) {
  for (sim::Design design : {lab_design(8), sim::Design{.nodes = 8, .ranks_per_node = 2}}) {
    design.noise.reading = 0.2;
    for_seeds(
        design,
        [&](Cluster& cluster) {
          const Report report = cluster.run_all(Level::kQuick);
          EXPECT_EQ(verdict_of(report),
                    design.backend == BackendKind::kCpu ? Verdict::kWarn : Verdict::kIncomplete);
          EXPECT_GT(report.coverage.smallest_visible_loss, 0.15);
        },
        3);
  }
}

TEST(Noise, ThatIsMildIsOvercomeByMoreReadings) {
  sim::Design design{.nodes = 8, .ranks_per_node = 2};
  design.noise.reading = 0.045;
  for_seeds(design,
            [](Cluster& cluster) { EXPECT_EQ(exit_code_of(cluster.run_all()), kExitPass); });
}

TEST(Noise, AQuietRunStatesTheSmallestLossThatItCouldSee) {
  const Report report = Cluster(lab_design(), 1).run_all();
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_NEAR(report.coverage.smallest_visible_loss.value(), 0.06, 0.02);
}

TEST(Coverage, SaysWhatHasNoFigureToBeHeldTo) {
  Cluster cluster({.nodes = 4, .ranks_per_node = 2}, 1);
  for (Node& node : cluster.nodes) {
    for (Gpu& gpu : node.gpus) gpu.nvlinks.reset();
  }
  const Report report = cluster.run_all();
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_THAT(dump(Json(report.coverage.not_tested)),
              testing::AllOf(testing::HasSubstr("share in latency or alltoall"),
                             testing::HasSubstr("share in all_reduce")));
}

TEST(World, ASlowPathOnTheRingIsFoundInLogarithmicallyManyRounds) {
  for (const int nodes : {6, 16, 37, 256}) {
    for_seeds(
        {.nodes = nodes, .ranks_per_node = 2},
        [&](Cluster& cluster) {
          const int a = 2 * (1 + 2 * cluster.pick(nodes / 2 - 1));
          cluster.paths = {{{a, a + 2}, 0.1}, {{a + 2, a}, 0.1}};
          int ring_rounds = 0;
          cluster.before_round = [&](int, const locate::Round& round) {
            ring_rounds += round.probes.front().kind == locate::ProbeKind::kRing ? 1 : 0;
          };
          const Report report = cluster.run_all();
          EXPECT_THAT(briefs(report.findings), ElementsAre("fail slow_path " + nic_of(cluster, a) +
                                                           " " + nic_of(cluster, a + 2)));
          EXPECT_THAT(nodes_to_drain(report), IsEmpty());
          EXPECT_LE(ring_rounds, 2 + 2 * std::log2(nodes));
        },
        nodes > 100 ? 1 : 5);
  }
}

TEST(World, AHalfThatWasSlowByChanceDoesNotEndTheSearch) {
  Cluster cluster(lab_design(), 1);
  cluster.crossing = {13, 14};
  cluster.ring_across_rails = 0.1;
  int ring_rounds = 0;
  cluster.before_round = [&](int, const locate::Round& round) {
    const bool is_ring = round.probes.front().kind == locate::ProbeKind::kRing;
    cluster.node_rate[12] = is_ring && ++ring_rounds == 4 ? 0.2 : 1;
  };
  EXPECT_THAT(briefs(cluster.run_all().findings), ElementsAre("fail slow_path node0013 node0014"));
}

TEST(World, APathThatNoLinkProbeShowsIsConfirmedByTheCollective) {
  Cluster cluster(lab_design(), 1);
  cluster.crossing = {5, 6};
  cluster.ring_across_rails = 0.1;
  EXPECT_THAT(briefs(cluster.run_all().findings), ElementsAre("fail slow_path node0005 node0006"));
}

TEST(World, AShortfallThatNoHalfHasIsReportedAndDrainsNothing) {
  Cluster cluster({.nodes = 8, .ranks_per_node = 2}, 1);
  locate::Locator locator(cluster.nodes, cluster.ranks, {});
  cluster.run(locator);
  locate::WorldReading world{.ranks = std::vector<int>(16), .busbw = 20};
  std::iota(world.ranks.begin(), world.ranks.end(), 0);
  locator.follow_up(world);
  const std::vector<Finding> findings = cluster.run(locator).findings;
  ASSERT_THAT(briefs(findings), ElementsAre("fail slow_world"));
  EXPECT_EQ(remedy_of(findings[0]), Remedy::kRerun);
}

}  // namespace
}  // namespace diag::test
