// Drives the production Locator over simulated clusters. See scripts/bench/simulation.
#include <sys/resource.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "report/io.hpp"
#include "report/verdict.hpp"
#include "simulation/trial.hpp"

namespace diag::sim {
namespace {

constexpr int kGpusPerNode = 8;

using Truth = std::map<int, Direction>;  // by faulty rank

// Leaves of 2 to 32 nodes, which half the time follow the order of the ranks.
Cluster tiered_cluster(int nodes, unsigned seed) {
  Cluster cluster({.nodes = nodes, .ranks_per_node = kGpusPerNode}, seed);
  const int leaf_size = 2 << cluster.pick(5);
  const bool in_order = cluster.pick(2) == 0;
  const std::vector<int> order = cluster.shuffled_nodes();
  for (int i = 0; i < nodes; ++i) cluster.leaf[in_order ? i : order[i]] = i / leaf_size;
  return cluster;
}

// Such a node reads 10% low with everyone, which no probe can tell from a small loss.
std::optional<std::string> lone_node(const Cluster& cluster) {
  std::map<int, std::vector<std::string>> by_leaf;
  for (size_t node = 0; node < cluster.nodes.size(); ++node)
    by_leaf[cluster.leaf[node]].push_back(cluster.nodes[node].name);
  const std::vector<std::string>& last = by_leaf.rbegin()->second;
  return last.size() == 1 ? std::optional(last.front()) : std::nullopt;
}

// One in ten is dead. The rest run at 10% to 80%: both ways, or only one.
Truth break_nics(Cluster& cluster, int count) {
  Truth truth;
  while (static_cast<int>(truth.size()) < count) {
    const int rank = cluster.pick(static_cast<int>(cluster.ranks.size()));
    const bool dead = cluster.pick(10) == 0;
    const Direction direction = dead ? Direction::kBoth : static_cast<Direction>(cluster.pick(3));
    const double share = dead ? 0 : 0.1 + 0.7 * cluster.uniform();
    if (!truth.emplace(rank, direction).second) continue;
    cluster.nic(rank) = {direction == Direction::kReceive ? 1 : share,
                         direction == Direction::kSend ? 1 : share};
  }
  return truth;
}

struct Score {
  int faults = 0;
  int named = 0;
  int named_as_fail = 0;
  int accusations = 0;  // findings that fail, or that have suspects

  // A finding is right if it names exactly one faulty NIC and its direction. With two nodes, the
  // path that holds the NIC is the most that can be known.
  void add(const Truth& truth, const std::vector<Finding>& findings, int nodes) {
    faults += static_cast<int>(truth.size());
    for (const Finding& finding : findings) {
      if (finding.severity != Severity::kFail && finding.suspects.empty()) continue;
      ++accusations;
      const bool right = std::any_of(
          finding.suspects.begin(), finding.suspects.end(), [&](const Suspect& suspect) {
            const auto fault = truth.find(suspect.rank.value_or(-1));
            if (fault == truth.end()) return false;
            return nodes == 2 ? finding.scope == Scope::kPath
                              : finding.scope == Scope::kNic && finding.direction == fault->second;
          });
      named += right ? 1 : 0;
      named_as_fail += right && finding.severity == Severity::kFail ? 1 : 0;
    }
  }

  bool is_right() const { return 100 * named >= 99 * std::max(faults, accusations); }
};

double percent(int part, int whole) { return 100.0 * part / std::max(1, whole); }

bool measure_accuracy() {
  fmt::print(
      "| Nodes | Runs | Faulty NICs | Precision | Recall | Recall as `fail` | Pair rounds, one "
      "fault | Pair rounds, 5% faulty | Lone-node warnings "
      "|\n|---|---|---|---|---|---|---|---|---|\n");
  bool met = true;
  for (const int nodes : {2, 3, 4, 5, 8, 17, 32, 128, 512, 2048}) {
    const int runs = std::clamp(4096 / nodes, 4, 200);
    const int most = std::max(1, nodes * kGpusPerNode / 20);
    Score score;
    int single_rounds = 0;
    int most_rounds = 0;
    int lone_warnings = 0;
    for (int run = 0; run < runs; ++run) {
      for (const int variant : {0, 1, 2, 3}) {
        Cluster cluster = tiered_cluster(nodes, 1000 * nodes + 4 * run + variant);
        const std::array counts = {0, 1, 1 + cluster.pick(most), most};
        const Truth truth = break_nics(cluster, counts[variant]);
        Outcome outcome = cluster.diagnose();
        const std::optional<std::string> lone = lone_node(cluster);
        const bool warned = std::erase_if(outcome.findings, [&](const Finding& finding) {
                              return finding.severity == Severity::kWarn &&
                                     finding.scope == Scope::kNode &&
                                     finding.suspects.front().node == lone;
                            }) > 0;
        lone_warnings += warned ? 1 : 0;
        score.add(truth, outcome.findings, nodes);

        if (truth.size() == 1 && !warned)
          single_rounds = std::max(single_rounds, outcome.pair_rounds);
        if (variant == 3) most_rounds = std::max(most_rounds, outcome.pair_rounds);
      }
    }
    const double precision = percent(score.named, score.accusations);
    const double recall = percent(score.named, score.faults);
    fmt::print("| {} | {} | {} | {:.2f}% | {:.2f}% | {:.2f}% | {} | {} | {} |\n", nodes, 4 * runs,
               score.faults, precision, recall, percent(score.named_as_fail, score.faults),
               single_rounds, most_rounds, lone_warnings);
    met &= score.is_right() && single_rounds <= 8;
  }
  return met;
}

bool measure_sensitivity() {
  constexpr int kRuns = 200;
  fmt::print("| Loss | Named, H100 noise and tiers | Named, lab noise |\n|---|---|---|\n");
  bool met = true;
  for (const int loss : {3, 5, 7, 10, 15, 20}) {
    std::array<Score, 2> scores;
    for (int run = 0; run < 2 * kRuns; ++run) {
      Cluster cluster = run % 2 == 0 ? tiered_cluster(16, run) : Cluster(lab_design(), run);
      const int rank = cluster.pick(static_cast<int>(cluster.ranks.size()));
      cluster.nic(rank) = {1 - loss / 100.0, 1 - loss / 100.0};
      scores[run % 2].add({{rank, Direction::kBoth}}, cluster.diagnose().findings, 16);
    }
    fmt::print("| {}% | {:.1f}% | {:.1f}% |\n", loss, percent(scores[0].named, kRuns),
               percent(scores[1].named, kRuns));
    if (loss == 20) met = scores[0].is_right() && scores[1].is_right();
  }
  return met;
}

// Prints each wrong trial, with the findings if there is just one.
bool measure_verdicts(unsigned first_seed, unsigned trials) {
  int drained = 0, passed = 0, with_loss = 0, slow_nodes = 0, named = 0, healthy = 0;
  std::map<Verdict, int> of_healthy;
  for (unsigned seed = first_seed; seed < first_seed + trials; ++seed) {
    const Trial trial = run_trial(seed, 256);
    drained += trial.wrongly_drained.empty() ? 0 : 1;
    passed += trial.wrongly_passed() ? 1 : 0;
    with_loss += trial.has_steady_loss ? 1 : 0;
    slow_nodes += trial.slow_nodes;
    named += trial.slow_nodes_drained;
    healthy += trial.is_healthy ? 1 : 0;
    of_healthy[verdict_of(trial.report)] += trial.is_healthy ? 1 : 0;
    const bool false_alarm = trial.is_healthy && verdict_of(trial.report) == Verdict::kFail;
    if (trials > 1 && trial.wrongly_drained.empty() && !trial.wrongly_passed() && !false_alarm)
      continue;
    fmt::print("seed {}: {}: {}, wrongly drained [{}]\n", seed, trial.staging,
               name_of(verdict_of(trial.report)), join_some(trial.wrongly_drained));
    for (const Finding& finding : trial.report.findings) {
      if (trials == 1)
        fmt::print("  {} {}: {}\n", name_of(finding.severity), finding.id, finding.summary);
    }
  }
  fmt::print(
      "{} trials: {} drained a healthy node, and {} of {} with a steady loss exited 0\n"
      "{} of {} nodes with a steady loss were drained\n"
      "{} healthy clusters: {} pass, {} warn, {} incomplete, {} fail\n",
      trials, drained, passed, with_loss, named, slow_nodes, healthy, of_healthy[Verdict::kPass],
      of_healthy[Verdict::kWarn], of_healthy[Verdict::kIncomplete], of_healthy[Verdict::kFail]);
  return drained == 0 && passed == 0;
}

bool measure_scale(const std::string& path) {
  constexpr int kNodes = 2048;
  Cluster cluster = tiered_cluster(kNodes, 1);
  const Truth truth = break_nics(cluster, kNodes * kGpusPerNode / 20);
  Report report = start_report("run");
  report.run.arguments = {"simulated"};
  report.nodes = cluster.nodes;
  report.ranks = cluster.ranks;
  double started = now_s();
  locate::Locator locator(report.nodes, report.ranks, {});
  double locator_s = now_s() - started;
  locator_s += cluster.run(locator, &report).locator_s;
  report.run.finished = true;
  started = now_s();
  write_report(report, path);
  const double write_s = now_s() - started;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const double peak_mb = static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
  fmt::print(
      "{} ranks, {} findings, {} measurements, a report of {:.0f} MB\n"
      "planning and diagnosis {:.2f} s, writing {:.2f} s, together {:.2f} s\n"
      "processor time {:.2f} s and peak memory {:.0f} MB, the simulated cluster's included\n",
      report.ranks.size(), report.findings.size(), report.measurements.size(),
      static_cast<double>(std::filesystem::file_size(path)) / 1e6, locator_s, write_s,
      locator_s + write_s, static_cast<double>(std::clock()) / CLOCKS_PER_SEC, peak_mb);
  Score score;
  score.add(truth, report.findings, kNodes);
  return score.is_right() && locator_s + write_s <= 5 && peak_mb <= 1000;
}

}  // namespace
}  // namespace diag::sim

int main(int argc, char** argv) {
  using namespace diag::sim;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string what = arguments.empty() ? "" : arguments.front();
  bool met = false;
  if (what == "accuracy" && arguments.size() == 1) {
    met = measure_accuracy();
  } else if (what == "sensitivity" && arguments.size() == 1) {
    met = measure_sensitivity();
  } else if (what == "verdicts" && arguments.size() == 3) {
    met = measure_verdicts(std::stoul(arguments[1]), std::stoul(arguments[2]));
  } else if (what == "scale" && arguments.size() == 2) {
    met = measure_scale(arguments[1]);
  } else {
    fmt::print(stderr,
               "usage: simulation_benchmark accuracy | sensitivity | verdicts SEED TRIALS | scale "
               "REPORT\n");
    return diag::kExitBadInput;
  }
  if (!met) fmt::print("A target was missed.\n");
  return met ? diag::kExitPass : diag::kExitFail;
}
