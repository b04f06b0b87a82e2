// The scenarios of the namespace lab: 16 hosts with 2 rails, and that lab's noise.
#include "scenario.hpp"

namespace diag::test {
namespace {

using sim::Cluster;
using sim::lab_design;

TEST(Lab, AHealthyClusterIsCleanInFiveRounds) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const sim::Outcome outcome = cluster.diagnose();
    EXPECT_THAT(briefs(outcome.findings), IsEmpty());
    EXPECT_LE(outcome.pair_rounds, 6);
  });
}

TEST(Lab, NamesASlowNicWithItsDirection) {
  const std::vector<std::pair<sim::Health, std::string>> cases = {
      {{0.8, 0.8}, ""}, {{0.8, 1}, " send"}, {{1, 0.8}, " receive"}, {{0.5, 0.5}, ""}};
  for (const auto& fault : cases) {
    for_seeds(lab_design(), [&](Cluster& cluster) {
      const int rank = cluster.pick(32);
      cluster.nic(rank) = fault.first;
      const sim::Outcome outcome = cluster.diagnose();
      ASSERT_THAT(briefs(outcome.findings),
                  ElementsAre("fail slow_nic " + nic_of(cluster, rank) + fault.second));
      EXPECT_NEAR(outcome.findings[0].evidence["share"].get<double>(),
                  std::min(fault.first.send, fault.first.receive), 0.04);
      EXPECT_LE(outcome.pair_rounds, 8);
    });
  }
}

TEST(Lab, ASmallLossWarns) {
  for (const double share : {0.88, 0.9}) {
    for_seeds(lab_design(), [&](Cluster& cluster) {
      const int rank = cluster.pick(32);
      cluster.nic(rank) = {share, share};
      EXPECT_THAT(briefs(cluster.diagnose().findings),
                  ElementsAre("warn slow_nic " + nic_of(cluster, rank)));
    });
  }
}

TEST(Lab, DipsInTwoRetestsDoNotFailASmallLoss) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const int rank = cluster.pick(32);
    cluster.before_round = [&](int round, const locate::Round&) {
      // The node round and the three of the survey come first.
      cluster.nic(rank) = {round == 4 || round == 6 ? 0.67 : 0.9, 0.9};
    };
    EXPECT_THAT(briefs(cluster.diagnose().findings),
                ElementsAre("warn slow_nic " + nic_of(cluster, rank)));
  });
}

TEST(Lab, ASlowNodeIsOneFinding) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const int node = cluster.pick(16);
    cluster.node_rate[node] = 0.8;
    const sim::Outcome outcome = cluster.diagnose();
    EXPECT_THAT(briefs(outcome.findings),
                ElementsAre("fail slow_node " + cluster.nodes[node].name));
    EXPECT_LE(outcome.pair_rounds, 8);
  });
}

TEST(Lab, ACablePulledInAnyRoundCostsTwoTimeouts) {
  for (int when = 0; when <= 5; ++when) {
    SCOPED_TRACE(when);
    for_seeds(lab_design(), [&](Cluster& cluster) {
      const int rank = cluster.pick(32);
      cluster.before_round = [&](int round, const locate::Round&) {
        if (round == when) cluster.nic(rank) = {0, 0};
      };
      const sim::Outcome outcome = cluster.diagnose();
      ASSERT_THAT(briefs(outcome.findings),
                  ElementsAre("fail unreachable_nic " + nic_of(cluster, rank)));
      EXPECT_EQ(outcome.findings[0].evidence["error"], "timed out");
      EXPECT_EQ(outcome.failing_rounds, 2);
    });
  }
}

TEST(Lab, ARecheckFindsWhatBrokeLateAndKeepsWhatWasKnown) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const std::vector<int> order = cluster.shuffled_nodes();
    const int slow = 2 * order[0], dead = 2 * order[1], late = 2 * order[2] + cluster.pick(2);
    cluster.nic(slow) = {0.5, 0.5};
    cluster.nic(dead) = {0, 0};
    locate::Locator locator(cluster.nodes, cluster.ranks, {.backend = BackendKind::kCpu});
    cluster.run(locator);
    cluster.nic(late) = {0, 0};
    locator.recheck();
    const sim::Outcome outcome = cluster.run(locator);
    EXPECT_THAT(briefs(outcome.findings),
                UnorderedElementsAre("fail slow_nic " + nic_of(cluster, slow),
                                     "fail unreachable_nic " + nic_of(cluster, dead),
                                     "fail unreachable_nic " + nic_of(cluster, late)));
    EXPECT_EQ(outcome.failing_rounds, 2);
  });
}

TEST(Lab, NamesThreeFaultsAtOnce) {
  for (const double third : {0.0, 0.8}) {
    for_seeds(lab_design(), [&](Cluster& cluster) {
      const std::vector<int> order = cluster.shuffled_nodes();
      const int sender = 2 * order[0] + cluster.pick(2), other = 2 * order[1] + cluster.pick(2);
      cluster.nic(sender).send = 0.8;
      cluster.nic(other) = {third, third};
      cluster.node_rate[order[2]] = 0.7;
      const sim::Outcome outcome = cluster.diagnose();
      EXPECT_THAT(briefs(outcome.findings),
                  UnorderedElementsAre("fail slow_nic " + nic_of(cluster, sender) + " send",
                                       (third > 0 ? "fail slow_nic " : "fail unreachable_nic ") +
                                           nic_of(cluster, other),
                                       "fail slow_node " + cluster.nodes[order[2]].name));
      EXPECT_LE(outcome.failing_rounds, 2);
      EXPECT_LE(outcome.pair_rounds, 16);
    });
  }
}

TEST(Lab, ABoundaryIsOneFindingWithExactGroups) {
  for (const int smaller : {8, 5, 2}) {
    SCOPED_TRACE(smaller);
    for_seeds(lab_design(), [&](Cluster& cluster) {
      const auto groups = split_leaves(cluster, smaller);
      cluster.trunk_links = 0.5;
      const sim::Outcome outcome = cluster.diagnose();
      ASSERT_THAT(briefs(outcome.findings), ElementsAre("fail slow_boundary"));
      EXPECT_THAT(*outcome.findings[0].groups, testing::UnorderedElementsAreArray(groups));
      EXPECT_NEAR(outcome.findings[0].evidence["share"].get<double>(), 0.5, 0.04);
      EXPECT_LE(outcome.pair_rounds, 16);
    });
  }
}

TEST(Lab, ANicBehindABoundaryIsNamedToo) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const auto groups = split_leaves(cluster, 8);
    cluster.trunk_links = 0.5;
    const int rank = cluster.pick(32);
    cluster.nic(rank) = {0.75, 0.75};
    const std::vector<Finding> findings = cluster.diagnose().findings;
    ASSERT_THAT(briefs(findings),
                ElementsAre("fail slow_nic " + nic_of(cluster, rank), "fail slow_boundary"));
    EXPECT_THAT(*findings[1].groups, testing::UnorderedElementsAreArray(groups));
  });
}

TEST(Lab, ACutTrunkBlamesNoNode) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    const auto groups = split_leaves(cluster, 5 + cluster.pick(4));
    cluster.trunk_links = 0;
    const std::vector<Finding> findings = cluster.diagnose().findings;
    ASSERT_THAT(briefs(findings), ElementsAre("fail unreachable_boundary"));
    EXPECT_THAT(*findings[0].groups, testing::UnorderedElementsAreArray(groups));
  });
}

TEST(Lab, TheFullLevelNamesOnePath) {
  for (const double share : {0.8, 0.0}) {
    for_seeds(
        lab_design(),
        [&](Cluster& cluster) {
          const std::vector<int> order = cluster.shuffled_nodes();
          const int rail = cluster.pick(2);
          const int a = 2 * std::min(order[0], order[1]) + rail,
                    b = 2 * std::max(order[0], order[1]) + rail;
          cluster.paths = {{{a, b}, share}, {{b, a}, share}};
          const sim::Outcome outcome = cluster.diagnose(Level::kFull);
          EXPECT_THAT(
              briefs(outcome.findings),
              ElementsAre(fmt::format("fail {}_path {} {}", share > 0 ? "slow" : "unreachable",
                                      nic_of(cluster, a), nic_of(cluster, b))));
          EXPECT_LE(outcome.failing_rounds, 2);
        },
        5);
  }
}

TEST(Lab, AnOversubscribedFabricIsCongestionAtMost) {
  for (const double trunk : {4.0, 2.0, 1.0}) {
    SCOPED_TRACE(trunk);
    int warned = 0;
    for_seeds(lab_design(), [&](Cluster& cluster) {
      split_leaves(cluster, 8);
      cluster.trunk_links = trunk;
      const std::vector<std::string> found = briefs(cluster.diagnose().findings);
      EXPECT_THAT(found, testing::IsSubsetOf({"warn congestion"}));
      warned += static_cast<int>(found.size());
    });
    EXPECT_GT(warned, 0);
  }
}

TEST(Lab, ASlowNicIsFoundThroughCongestion) {
  for_seeds(lab_design(), [](Cluster& cluster) {
    split_leaves(cluster, 8);
    cluster.trunk_links = 4;
    const int rank = cluster.pick(32);
    cluster.nic(rank) = {0.8, 0.8};
    EXPECT_THAT(briefs(cluster.diagnose().findings, Severity::kFail),
                ElementsAre("fail slow_nic " + nic_of(cluster, rank)));
  });
}

TEST(Lab, AStolenCoreAccusesNoOne) {
  sim::Design design = lab_design();
  design.noise.dip_chance = 0.1;
  design.noise.dip = 0.3;
  for_seeds(
      design,
      [](Cluster& cluster) {
        for (const Finding& finding : cluster.diagnose().findings) {
          EXPECT_NE(finding.severity, Severity::kFail) << finding.summary;
          EXPECT_THAT(finding.suspects, IsEmpty()) << finding.summary;
        }
      },
      20);
}

TEST(Lab, AStolenCoreDoesNotHideAFault) {
  sim::Design design = lab_design();
  design.noise.dip_chance = 0.05;
  design.noise.dip = 0.3;
  for_seeds(design, [](Cluster& cluster) {
    const int rank = cluster.pick(32);
    cluster.nic(rank).receive = 0.8;
    EXPECT_THAT(briefs(cluster.diagnose().findings, Severity::kFail),
                ElementsAre("fail slow_nic " + nic_of(cluster, rank) + " receive"));
  });
}

TEST(Lab, WildlyVaryingLinksDoNotFail) {
  for (const int hosts : {2, 3, 4, 8}) {
    for (const int rails : {1, 2}) {
      sim::Design design = lab_design(hosts, rails);
      design.noise.reading = design.noise.alltoall = 0.15;
      for_seeds(design, [](Cluster& cluster) {
        EXPECT_THAT(briefs(cluster.diagnose().findings, Severity::kFail), IsEmpty());
      });
    }
  }
}

}  // namespace
}  // namespace diag::test
