// Clusters of other sizes and builds, and the symptoms other than a slow link.
#include "report/verdict.hpp"
#include "scenario.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

using sim::Cluster;
using sim::Design;

Design gpu_design(int nodes, int gpus = 4) { return {.nodes = nodes, .ranks_per_node = gpus}; }

Coverage coverage_of(Cluster& cluster, Level level) {
  locate::Locator locator(cluster.nodes, cluster.ranks, {level, cluster.design.backend});
  Report report;
  cluster.run(locator, &report);
  return report.coverage;
}

TEST(Shapes, AnyCountOfNodesIsCleanAndHasItsFaultNamed) {
  for (const int nodes : {3, 4, 5, 6, 7, 9, 17}) {
    for (const Level level : {Level::kQuick, Level::kStandard}) {
      for_seeds(
          sim::lab_design(nodes),
          [&](Cluster& cluster) {
            EXPECT_THAT(briefs(cluster.diagnose(level).findings), IsEmpty());
            const int rank = cluster.pick(2 * nodes);
            const double share = 0.8 * cluster.pick(2);
            cluster.nic(rank) = {share, share};
            EXPECT_THAT(briefs(cluster.diagnose(level).findings),
                        ElementsAre((share > 0 ? "fail slow_nic " : "fail unreachable_nic ") +
                                    nic_of(cluster, rank)));
          },
          4);
    }
  }
}

TEST(Shapes, TwoNodesCannotBeToldApart) {
  for_seeds(sim::lab_design(2), [](Cluster& cluster) {
    EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
    cluster.nic(3).send = 0.8;
    const std::vector<Finding> findings = cluster.diagnose().findings;
    ASSERT_THAT(briefs(findings),
                ElementsAre("fail slow_path node0000/1/rail1 node0001/3/rail1 receive"));
    EXPECT_THAT(findings[0].summary, HasSubstr("cannot be told apart"));
    cluster.node_rate[1] = 0;
    EXPECT_THAT(briefs(cluster.diagnose().findings),
                ElementsAre("fail unreachable_path node0000 node0001"));
  });
}

TEST(Shapes, ASlowOrDeadGpuIsFoundInsideItsNode) {
  for (const int nodes : {1, 2, 6}) {
    for_seeds(
        gpu_design(nodes, 8),
        [&](Cluster& cluster) {
          EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
          const int rank = cluster.pick(8 * nodes);
          const std::string gpu = fmt::format("{}/{}", cluster.ranks[rank].node, rank);
          cluster.gpus[rank].nvlink = 0.8;
          EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_gpu " + gpu));
          cluster.gpus[rank] = {.nvlink = 0, .pcie = 0};
          EXPECT_THAT(briefs(cluster.diagnose().findings),
                      ElementsAre("fail unreachable_gpu " + gpu));
        },
        3);
  }
}

TEST(Shapes, AGpuThatIsSlowEverywhereIsOneFinding) {
  Cluster cluster(gpu_design(5), 1);
  cluster.gpus[6] = {.nvlink = 0.5, .pcie = 0.5};
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_gpu node0001/6"));
}

TEST(Shapes, ANodeThatIsSlowInsideIsNamedWhole) {
  Cluster cluster(gpu_design(5), 1);
  for (int rank = 8; rank < 12; ++rank) cluster.gpus[rank].nvlink = 0.6;
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_node node0002"));
}

TEST(Shapes, LoopbackSpeedIsNotJudged) {
  Cluster cluster(sim::lab_design(4, 4), 1);
  cluster.gpus[5].nvlink = 0.1;
  EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
}

TEST(Shapes, AnNvlinkDomainIsTestedAcrossItsNodes) {
  Cluster cluster(gpu_design(8), 1);
  for (int node = 0; node < 8; ++node) {
    for (Gpu& gpu : cluster.nodes[node].gpus) gpu.clique = node % 2 == 0 ? "even" : "odd";
  }
  cluster.before_round = [&](int, const locate::Round& round) {
    cluster.gpus[13].nvlink = round.step == Step::kDomain ? 0.5 : 1;
    for (const locate::Probe& probe : round.probes) {
      if (probe.kind == locate::ProbeKind::kLink) continue;
      EXPECT_EQ(cluster.node_of(probe.ranks.front()) % 2, cluster.node_of(probe.ranks.back()) % 2);
    }
  };
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_gpu node0003/13"));
}

TEST(Shapes, ACliqueIsNoDomainWhenMultiNodeNvlinkIsOff) {
  Cluster cluster(gpu_design(4), 1);
  for (Node& node : cluster.nodes) {
    node.settings["NCCL_MNNVL_ENABLE"] = "0";
    for (Gpu& gpu : node.gpus) gpu.clique = "rack";
  }
  cluster.before_round = [](int, const locate::Round& round) {
    EXPECT_NE(round.step, Step::kDomain);
  };
  EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
}

TEST(Shapes, UnequalNodesNeverShareACollectiveUnequally) {
  for_seeds(
      gpu_design(6),
      [](Cluster& cluster) {
        cluster.remove_rank(cluster.pick(6));
        cluster.before_round = [&](int, const locate::Round& round) {
          for (const locate::Probe& probe : round.probes) {
            std::map<int, int> counts;
            for (const int rank : probe.ranks) ++counts[cluster.node_of(rank)];
            EXPECT_EQ(counts.begin()->second, counts.rbegin()->second);
          }
        };
        EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
        const int rank = cluster.pick(23);
        cluster.nic(rank) = {0.5, 0.5};
        EXPECT_THAT(briefs(cluster.diagnose().findings),
                    ElementsAre("fail slow_nic " + nic_of(cluster, rank)));
      },
      5);
}

void fit_slower_nics(Cluster& cluster, int node, const std::optional<std::string>& board) {
  cluster.node_rate[node] = 0.5;
  for (RdmaDevice& device : cluster.nodes[node].rdma) {
    device.rate_gbit = 200;
    device.model = board;
  }
}

TEST(Shapes, NicsOfASlowerBoardAreJudgedAmongThemselves) {
  Cluster cluster(gpu_design(10), 1);
  for (int node = 0; node < 10; node += 2) fit_slower_nics(cluster, node, "older");
  EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
  cluster.nic(5) = cluster.nic(8) = {0.7, 0.7};
  EXPECT_THAT(
      briefs(cluster.diagnose().findings),
      UnorderedElementsAre("fail slow_nic node0001/5/mlx5_1", "fail slow_nic node0002/8/mlx5_0"));
}

TEST(Shapes, NicsBelowTheRateOfTheirOwnBoardFailHoweverManyTheyAre) {
  Cluster cluster(gpu_design(6), 1);
  for (int node = 0; node < 6; node += 2) fit_slower_nics(cluster, node, std::nullopt);
  EXPECT_THAT(
      briefs(cluster.diagnose().findings),
      ElementsAre("fail slow_node node0000", "fail slow_node node0002", "fail slow_node node0004"));
}

TEST(Shapes, ALoneNodeOfAnotherDesignIsHeldToItsOwnRate) {
  Cluster cluster(gpu_design(10), 1);
  fit_slower_nics(cluster, 3, "older");
  EXPECT_EQ(verdict_of(cluster.run_all()), Verdict::kPass);
  cluster.nic(13).send = 0.8;
  const Report report = cluster.run_all();
  EXPECT_THAT(briefs(report.findings), ElementsAre("fail below_expected node0003/13/mlx5_1"));
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST(Shapes, WithNoSwitchASlowGpuFailsUnlessItIsWiredApart) {
  const auto diagnose = [](bool bridged_but_for_it) {
    Cluster cluster(gpu_design(1), 1);
    for (Gpu& gpu : cluster.nodes[0].gpus) {
      gpu.nvlinks.reset();
      gpu.p2p.assign(3, bridged_but_for_it ? "nvlink" : "pcie");
    }
    cluster.nodes[0].gpus[2].p2p.assign(3, "pcie");
    cluster.gpus[2].nvlink = 0.2;
    return briefs(cluster.diagnose().findings);
  };
  EXPECT_THAT(diagnose(false), ElementsAre("fail slow_gpu node0000/2"));
  EXPECT_THAT(diagnose(true), ElementsAre("warn slow_gpu node0000/2"));
}

TEST(Shapes, OfTwoNodesTheOneThatIsSlowerInsideIsNamed) {
  Cluster cluster(gpu_design(2, 2), 1);
  cluster.gpus[2].nvlink = cluster.gpus[3].nvlink = 0.78;
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_node node0001"));
}

TEST(Shapes, ANicThatOnlyCollectivesUseIsPinnedAndTested) {
  Design design = gpu_design(6, 2);
  design.nics_per_rank = 2;
  const auto run = [&](double share, bool refuses_pins) {
    Cluster cluster(design, 1);
    cluster.links_use_one_nic = true;
    cluster.refuses_pins = refuses_pins;
    cluster.nic(5, 1) = {share, share};
    return cluster.run_all();
  };
  const Report healthy = run(1, false);
  EXPECT_EQ(verdict_of(healthy), Verdict::kPass);
  EXPECT_EQ(healthy.coverage.nics->tested, 24);
  EXPECT_THAT(briefs(run(0.6, false).findings), ElementsAre("fail slow_nic node0002/mlx5_3"));
  EXPECT_EQ(verdict_of(run(1, true)), Verdict::kWarn);
}

TEST(Shapes, GpusFarFromEveryNicAreJudgedAmongThemselves) {
  for (const int nodes : {2, 6}) {
    Design design = gpu_design(nodes);
    design.ranks_per_nic = 4;
    Cluster cluster(design, 1);
    for (int rank = 0; rank < 4 * nodes; ++rank) {
      const int local = rank % 4;
      cluster.nodes[rank / 4].gpus[local].nic_distance =
          std::array{"PIX", "NODE", "SYS", "SYS"}[local];
      cluster.gpus[rank].pcie = std::array{1.0, 0.5, 0.3, 0.3}[local];
    }
    EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
    if (nodes == 2) continue;
    cluster.gpus[6].pcie = 0.2;
    EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_gpu node0001/6"));
  }
}

TEST(Shapes, AGpuThatAloneIsFarFromItsNicIsStillFound) {
  Cluster cluster(gpu_design(6), 1);
  cluster.nodes[1].gpus[2].nic_distance = "NODE";
  cluster.gpus[6].pcie = 0.5;
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail slow_nic node0001/6/mlx5_2"));
}

TEST(Shapes, PinningSeparatesAGpuFromItsNics) {
  Design design = gpu_design(6);
  design.nics_per_rank = 2;
  const auto diagnose = [&](const std::function<void(Cluster&)>& harm) {
    Cluster cluster(design, 1);
    harm(cluster);
    return cluster.diagnose().findings;
  };
  const auto slow = diagnose([](Cluster& cluster) { cluster.nic(9, 1) = {0.6, 0.6}; });
  ASSERT_THAT(briefs(slow), ElementsAre("fail slow_nic node0002/9/mlx5_3"));
  EXPECT_EQ(slow[0].suspects[0].gpu, std::nullopt);
  EXPECT_THAT(briefs(diagnose([](Cluster& cluster) {
                cluster.nic(9, 0) = {0, 0};
              })),
              ElementsAre("fail unreachable_nic node0002/9/mlx5_2"));
  EXPECT_THAT(briefs(diagnose([](Cluster& cluster) { cluster.gpus[9].pcie = 0.5; })),
              ElementsAre("fail slow_gpu node0002/9"));
  const auto refused = diagnose([](Cluster& cluster) {
    cluster.nic(9, 1) = {0.6, 0.6};
    cluster.refuses_pins = true;
  });
  ASSERT_THAT(briefs(refused), ElementsAre("fail slow_nic node0002/9/mlx5_2+mlx5_3"));
  EXPECT_EQ(refused[0].suspects[0].gpu, "0000:20:00.0");
}

TEST(Shapes, AnEfaGroupIsOneSuspectAndIsNeverPinned) {
  Cluster cluster({.nodes = 4, .ranks_per_node = 2, .nics_per_rank = 2, .nic_prefix = "rdmap"}, 1);
  cluster.nic(3, 1) = {0.5, 0.5};
  cluster.before_round = [](int, const locate::Round& round) {
    for (const locate::Probe& probe : round.probes) EXPECT_THAT(probe.pinned_nics, IsEmpty());
  };
  EXPECT_THAT(briefs(cluster.diagnose().findings),
              ElementsAre("fail slow_nic node0001/3/rdmap2+rdmap3"));
}

TEST(Shapes, ANicThatTwoGpusShareIsToldFromEach) {
  Design design = gpu_design(6);
  design.ranks_per_nic = 2;
  for_seeds(
      design,
      [](Cluster& cluster) {
        EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
        cluster.nic(6) = {0.7, 0.7};
        cluster.gpus[13].pcie = 0.7;
        EXPECT_THAT(
            briefs(cluster.diagnose().findings),
            UnorderedElementsAre("fail slow_nic node0001/mlx5_1", "fail slow_gpu node0003/13"));
      },
      3);
}

TEST(Symptoms, AWholeRailNamesNoNode) {
  for (const double share : {0.6, 0.0}) {
    for_seeds(
        sim::lab_design(8),
        [&](Cluster& cluster) {
          for (int rank = 1; rank < 16; rank += 2) cluster.nic(rank) = {share, share};
          const sim::Outcome outcome = cluster.diagnose();
          ASSERT_THAT(briefs(outcome.findings),
                      ElementsAre(share > 0 ? "fail slow_rail" : "fail unreachable_rail"));
          EXPECT_EQ(outcome.findings[0].evidence["rail"], "rail 1 (rail1)");
          EXPECT_LE(outcome.failing_rounds, 2);
        },
        3);
  }
}

TEST(Symptoms, ADeadFabricIsOneFinding) {
  Cluster cluster(sim::lab_design(5), 1);
  cluster.node_rate.assign(5, 0);
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail unreachable_cluster"));
}

TEST(Symptoms, ABoundaryThatOnlyAlltoallSeesIsFoundAndLabelled) {
  Design design = gpu_design(17, 2);
  design.noise.same_leaf_gain = 1.047;
  for_seeds(design, [](Cluster& cluster) {
    const auto groups = split_leaves(cluster, 8);
    cluster.alltoall_across_leaves = 0.26;
    const bool labelled = cluster.pick(2) == 0;
    for (int node = 0; node < 17 && labelled; ++node) {
      cluster.nodes[node].labels["rack"] = fmt::format("r{}", cluster.leaf[node]);
    }
    const std::vector<Finding> findings = cluster.diagnose().findings;
    ASSERT_THAT(briefs(findings), ElementsAre("fail slow_boundary"));
    EXPECT_EQ(*findings[0].groups, groups);
    EXPECT_EQ(findings[0].evidence.value("rack", ""), labelled ? "r1" : "");
  });
}

TEST(Symptoms, TiersAreNoFault) {
  for (const int leaf_size : {2, 3, 5}) {
    for_seeds(gpu_design(10, 2), [&](Cluster& cluster) {
      const std::vector<int> order = cluster.shuffled_nodes();
      const bool in_order = cluster.pick(2) == 0;
      for (int i = 0; i < 10; ++i) cluster.leaf[in_order ? i : order[i]] = i / leaf_size;
      EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
    });
  }
}

TEST(Symptoms, ANodeAloneOnItsSwitchWarnsAndHidesNoNic) {
  Cluster cluster(gpu_design(9, 8), 1);
  cluster.leaf[8] = 1;
  cluster.nic(67).send = 0.5;
  EXPECT_THAT(briefs(cluster.diagnose().findings),
              ElementsAre("fail slow_nic node0008/67/mlx5_3 send", "warn slow_node node0008"));
}

TEST(Symptoms, HighLatencyIsLocated) {
  Cluster cluster(gpu_design(6), 1);
  cluster.gpus[9].latency = 5;
  cluster.gpus[18].latency = 30;
  EXPECT_THAT(
      briefs(cluster.diagnose().findings),
      ElementsAre("fail latency_nic node0004/18/mlx5_2", "warn latency_nic node0002/9/mlx5_1"));
}

TEST(Symptoms, CorruptionIsLocatedToTheRank) {
  for (const auto& shape : {std::pair(1, 4), std::pair(2, 2), std::pair(3, 1), std::pair(8, 2)}) {
    for (const bool arriving : {true, false}) {
      for_seeds(
          sim::lab_design(shape.first, shape.second),
          [&](Cluster& cluster) {
            const int rank = cluster.pick(shape.first * shape.second);
            (arriving ? cluster.gpus[rank].corrupts_arrivals
                      : cluster.gpus[rank].corrupts_departures) = 1;
            EXPECT_THAT(
                briefs(cluster.diagnose().findings),
                ElementsAre(testing::StartsWith("fail corruption_rank " + nic_of(cluster, rank))));
          },
          3);
    }
  }
}

TEST(Symptoms, CorruptionThatComesAndGoesAlwaysFailsAndNeverAccusesAnother) {
  for_seeds(sim::lab_design(6), [](Cluster& cluster) {
    const int rank = cluster.pick(12);
    const int when = cluster.pick(6);
    cluster.before_round = [&](int round, const locate::Round&) {
      cluster.gpus[rank].corrupts_departures = round == when;
    };
    const std::vector<Finding> findings = cluster.diagnose().findings;
    ASSERT_THAT(briefs(findings), ElementsAre(testing::StartsWith("fail corruption_")));
    EXPECT_THAT(briefs(findings)[0], HasSubstr(cluster.ranks[rank].node));
    if (blames_node(findings[0])) {
      EXPECT_EQ(findings[0].suspects[0].rank.value_or(rank), rank);
    }
  });
}

TEST(Symptoms, CorruptionEverywhereNamesNoNode) {
  Cluster cluster(sim::lab_design(6), 1);
  for (sim::Gpu& gpu : cluster.gpus) gpu.corrupts_arrivals = 1;
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail corruption_cluster"));
}

TEST(Norms, AUniformlySlowClusterIsHeldToItsSlowestLink) {
  const auto diagnose = [](double efficiency, int nic_lanes) {
    Design design = gpu_design(4);
    design.noise.same_leaf_gain = 1;
    design.efficiency = efficiency;
    Cluster cluster(design, 1);
    for (Node& node : cluster.nodes) {
      for (RdmaDevice& device : node.rdma) device.pcie->width = nic_lanes;
    }
    return cluster.diagnose().findings;
  };
  EXPECT_THAT(briefs(diagnose(0.8, 16)), IsEmpty());
  EXPECT_THAT(briefs(diagnose(0.7, 16)), ElementsAre("warn below_expected"));
  EXPECT_THAT(briefs(diagnose(0.6, 16)), ElementsAre("fail below_expected"));
  const std::vector<Finding> findings = diagnose(0.4, 16);
  ASSERT_THAT(briefs(findings), ElementsAre("fail below_expected"));
  EXPECT_DOUBLE_EQ(findings[0].evidence["expected_busbw"].get<double>(), 48);
  EXPECT_NEAR(findings[0].evidence["share"].get<double>(), 20.0 / 48, 0.01);
  EXPECT_THAT(briefs(diagnose(0.4, 8)), ElementsAre("fail below_expected"));
}

// Two ports of 200 Gbit/s would give 48 GB/s, and their one PCIe 4 link gives 25.
TEST(Norms, ThePortsOfOneCardShareItsLink) {
  sim::Design design = gpu_design(3);
  design.nics_per_rank = 2;
  design.nic_gbit = 200;
  design.efficiency = 0.48;
  Cluster cluster(design, 1);
  for (Node& node : cluster.nodes) {
    for (int i = 0; RdmaDevice & device : node.rdma) {
      device.pci = fmt::format("0000:{:02x}:00.{}", 0x80 + i / 2, i % 2);
      device.pcie->generation = 4;
      ++i;
    }
  }
  EXPECT_THAT(briefs(cluster.diagnose().findings), IsEmpty());
}

TEST(Norms, NcclOverSocketsHasTheLimitsOfTcp) {
  const auto diagnose = [](const char* transport) {
    sim::Design design = gpu_design(8);
    design.transport = transport;
    Cluster cluster(design, 1);
    cluster.gpus[5].latency = 5;
    test::split_leaves(cluster, 4);
    cluster.design.noise.same_leaf_gain = 1;
    cluster.alltoall_across_leaves = 0.74;
    return briefs(cluster.diagnose().findings);
  };
  EXPECT_THAT(diagnose("NET/IB"), testing::SizeIs(2));
  EXPECT_THAT(diagnose("NET/Socket"), IsEmpty());
}

TEST(Norms, NvlinkIsHeldToItsRate) {
  Cluster cluster(gpu_design(3), 1);
  for (sim::Gpu& gpu : cluster.gpus) gpu.nvlink = 0.1;
  EXPECT_THAT(briefs(cluster.diagnose().findings), ElementsAre("fail nvlink_below_expected"));
}

TEST(Norms, TcpIsHeldOnlyToAStatedFloor) {
  Cluster cluster(sim::lab_design(8), 1);
  const double healthy = 0.1 / 8 * 0.955;
  EXPECT_THAT(briefs(cluster.diagnose(Level::kStandard, 0.8 * healthy).findings), IsEmpty());
  EXPECT_THAT(briefs(cluster.diagnose(Level::kStandard, 1.2 * healthy).findings),
              ElementsAre("fail below_floor"));
  cluster.nic(5) = {0.88, 0.88};
  EXPECT_THAT(briefs(cluster.diagnose(Level::kStandard, 0.92 * healthy).findings),
              ElementsAre("fail slow_nic node0002/5/rail1"));
}

TEST(Norms, AFabricThatIsSlowOnlyUnderLoadDoesNotFailAFloor) {
  Cluster cluster(gpu_design(8, 2), 1);
  cluster.before_round = [&](int, const locate::Round& round) {
    // A pair on each rail and a reference pair are no load.
    cluster.node_rate.assign(8, round.probes.size() > 3 ? 0.4 : 1);
  };
  EXPECT_THAT(briefs(cluster.diagnose(Level::kStandard, 35).findings),
              ElementsAre("warn congestion"));
}

TEST(Course, TheLevelsCoverWhatTheySay) {
  Cluster cluster(sim::lab_design(7), 1);
  const Coverage quick = coverage_of(cluster, Level::kQuick);
  EXPECT_EQ(quick.nics->tested, 14);
  EXPECT_EQ(quick.nics->total, 14);
  EXPECT_EQ(quick.paths->tested, 18);
  EXPECT_EQ(coverage_of(cluster, Level::kStandard).paths->tested, 18);
  const Coverage full = coverage_of(cluster, Level::kFull);
  EXPECT_EQ(full.paths->tested, 42);
  EXPECT_EQ(full.paths->total, 42);

  Cluster even(sim::lab_design(8), 1);
  int rail_rounds = 0;
  even.before_round = [&](int, const locate::Round& round) {
    rail_rounds += round.step == Step::kRail ? 1 : 0;
  };
  EXPECT_EQ(coverage_of(even, Level::kFull).paths->tested, 56);
  EXPECT_EQ(rail_rounds, 7);

  Cluster alone(gpu_design(1), 1);
  const Coverage one = coverage_of(alone, Level::kStandard);
  EXPECT_EQ(one.nics->tested, 0);
  EXPECT_THAT(one.not_tested, testing::Contains(Gap{"the network", "there is only one node"}));
}

TEST(Course, NothingFailsBeforeItIsConfirmed) {
  Cluster cluster(sim::lab_design(), 1);
  cluster.nic(3) = {0.5, 0.5};
  locate::Locator locator(cluster.nodes, cluster.ranks, {.backend = BackendKind::kCpu});
  for (int count = 0; count < 5; ++count) {
    const locate::Round round = *locator.next_round();
    locator.record(round, cluster.answer(round));
    EXPECT_THAT(briefs(locator.findings()), testing::ElementsAreArray(std::vector<std::string>(
                                                count > 0, "warn slow_unconfirmed")));
  }
}

TEST(Course, ADroppedNodeIsNotProbedAndKeepsWhatWasConfirmed) {
  for (int when = 0; when < 8; ++when) {
    Cluster cluster(sim::lab_design(6), 1);
    cluster.node_rate[2] = 0.5;
    locate::Locator locator(cluster.nodes, cluster.ranks, {.backend = BackendKind::kCpu});
    for (int count = 0; count < when; ++count) {
      const locate::Round round = *locator.next_round();
      locator.record(round, cluster.answer(round));
    }
    const std::vector<std::string> confirmed = briefs(locator.findings(), Severity::kFail);
    EXPECT_EQ(confirmed.size(), when < 6 ? 0 : 1);
    locator.drop_node("node0002");
    cluster.before_round = [&](int, const locate::Round& round) {
      for (const locate::Probe& probe : round.probes) {
        for (const int rank : probe.ranks) EXPECT_NE(cluster.node_of(rank), 2);
      }
    };
    EXPECT_EQ(briefs(cluster.run(locator).findings), confirmed) << when;
  }
}

TEST(Course, ItEndsWhenNothingCanBeTested) {
  Cluster cluster(gpu_design(5), 1);
  locate::Locator locator(cluster.nodes, cluster.ranks, {});
  int rounds = 0;
  while (const auto round = locator.next_round()) {
    locator.record(*round, std::vector<locate::ProbeResult>(round->probes.size()));
    ASSERT_LT(++rounds, 30);
  }
  Coverage coverage;
  locator.describe_coverage(coverage);
  EXPECT_EQ(coverage.nics->tested, 0);
  EXPECT_EQ(verdict_of({.run = {.finished = true}, .coverage = coverage}), Verdict::kIncomplete);
}

TEST(Course, RepeatsKeepAFaultThatCameAndWent) {
  Cluster cluster(sim::lab_design(8), 1);
  locate::Locator locator(cluster.nodes, cluster.ranks, {.backend = BackendKind::kCpu});
  for (const double share : {1.0, 0.5, 0.5, 1.0}) {
    cluster.nic(5) = {share, share};
    cluster.run(locator);
    locator.repeat();
  }
  const std::vector<Finding> findings = cluster.run(locator).findings;
  ASSERT_THAT(briefs(findings), ElementsAre("fail slow_nic node0002/5/rail1"));
  EXPECT_EQ(findings[0].evidence["passes"], 5);
  EXPECT_EQ(findings[0].evidence["passes_seen"], 2);
}

TEST(Course, RepeatsCatchANicThatOnlyEverDips) {
  Cluster cluster(sim::lab_design(8), 1);
  int rail_rounds = 0;
  cluster.before_round = [&](int, const locate::Round& round) {
    cluster.nic(5).send = round.step == Step::kRail && ++rail_rounds % 3 == 0 ? 0.5 : 1;
  };
  locate::Locator locator(cluster.nodes, cluster.ranks, {.backend = BackendKind::kCpu});
  EXPECT_THAT(briefs(cluster.run(locator).findings, Severity::kInfo), ElementsAre("info dip"));
  for (int pass = 0; pass < 6; ++pass) {
    locator.repeat();
    cluster.run(locator);
  }
  EXPECT_THAT(briefs(locator.findings()), ElementsAre("warn intermittent_nic node0002/5/rail1"));
}

TEST(Course, AFailureThatDoesNotRepeatFailsAndDrainsNothing) {
  Cluster cluster(sim::lab_design(8), 1);
  cluster.before_round = [&](int round, const locate::Round&) {
    cluster.nic(5).send = round == 2 ? 0 : 1;
  };
  const Report report = cluster.run_all();
  EXPECT_THAT(briefs(report.findings),
              ElementsAre("fail unreachable_once node0001/3/rail1 node0002/5/rail1"));
  EXPECT_THAT(nodes_to_drain(report), IsEmpty());
}

TEST(Course, ManyFaultsInALargeClusterGiveAValidReport) {
  Cluster cluster(gpu_design(64), 1);
  std::vector<std::string> expected;
  const std::vector<int> order = cluster.shuffled_nodes();
  for (int i = 0; i < 12; ++i) {
    const int rank = 4 * order[i] + cluster.pick(4);
    cluster.nic(rank) = {0.07 * i, 0.07 * i};
    expected.push_back((i > 0 ? "fail slow_nic " : "fail unreachable_nic ") +
                       nic_of(cluster, rank));
  }
  Report report = start_report("run");
  locate::Locator locator(cluster.nodes, cluster.ranks, {});
  EXPECT_THAT(briefs(cluster.run(locator, &report).findings),
              testing::UnorderedElementsAreArray(expected));
  report.nodes = cluster.nodes;
  report.ranks = cluster.ranks;
  report.measurements.resize(10);
  expect_valid(report);
}

}  // namespace
}  // namespace diag::test
