#include "simulation/trial.hpp"

#include <cmath>

#include "report/verdict.hpp"
#include "rules/rules.hpp"

namespace diag::sim {
namespace {

Cluster random_cluster(unsigned seed, int most_nodes, std::string& staging) {
  Cluster dice({.nodes = 1, .ranks_per_node = 1}, ~seed);
  const int nodes = static_cast<int>(4 * std::pow((most_nodes + 1) / 4.0, dice.uniform()));
  const bool in_lab = dice.pick(4) == 0;
  Design design = in_lab ? lab_design(nodes, 1 + dice.pick(2))
                         : Design{.nodes = nodes, .ranks_per_node = 1 << dice.pick(4)};
  // The cpu backend only warns of noise, so the rough conditions are for GPUs.
  const int weather = in_lab ? 0 : dice.pick(8);
  if (weather == 6) design.noise.reading = 0.02 + 0.1 * dice.uniform();
  if (weather == 7) {
    design.noise.dip_chance = 0.05 * dice.uniform();
    design.noise.dip = 0.1 + 0.5 * dice.uniform();
  }
  Cluster cluster(design, seed);
  const int leaf_size = in_lab ? nodes : 2 << dice.pick(5);
  const std::vector<int> order = cluster.shuffled_nodes();
  const bool in_order = dice.pick(2) == 0;
  for (int i = 0; i < nodes; ++i) cluster.leaf[in_order ? i : order[i]] = i / leaf_size;
  if (weather == 5) cluster.trunk_links = std::max(1.0, leaf_size / 2.0);
  staging = fmt::format("{} x {} {}, leaves of {}{}, noise {:.3f}, dips {:.3f};", nodes,
                        design.ranks_per_node, name_of(design.backend), leaf_size,
                        cluster.trunk_links ? " at 2:1" : "", design.noise.reading,
                        design.noise.dip_chance);
  return cluster;
}

class Saboteur {
 public:
  Saboteur(Cluster& cluster, Trial& trial)
      : cluster_(cluster), trial_(trial), order_(cluster.shuffled_nodes()) {}

  std::set<int> broken;  // nodes whose hardware is at fault
  std::set<int> steadily_slow;

  void add_fault() {
    const bool on_gpus = cluster_.design.backend != BackendKind::kCpu;
    const int kind = cluster_.pick(on_gpus ? 10 : 7);
    if (kind == 0) return widespread();
    if (kind == 1) return bad_path();
    if (used_ * 2 + 2 > order_.size()) return;
    const int node = order_[used_++];
    const int rank =
        node * cluster_.design.ranks_per_node + cluster_.pick(cluster_.design.ranks_per_node);
    const double share = steady_share();
    if (kind <= 3) {
      const int way = cluster_.pick(4);
      cluster_.nic(rank) =
          way == 3 ? Health{0, 0} : Health{way == 1 ? 1 : share, way == 2 ? 1 : share};
      note(fmt::format("NIC {} at {:.2f}/{:.2f}", rank, cluster_.nic(rank).send,
                       cluster_.nic(rank).receive),
           node, true);
    } else if (kind == 4) {
      cluster_.node_rate[node] = share;
      note(fmt::format("node {} at {:.2f}", node, share), node, true);
    } else if (kind == 5 || (kind == 6 && on_gpus)) {
      cluster_.nic(rank) = {share, share, 0.2 + 0.6 * cluster_.uniform()};
      note(fmt::format("NIC {} at {:.2f} for {:.2f} of the time", rank, share,
                       cluster_.nic(rank).slow_chance),
           node, false);
    } else if (kind == 6) {
      cluster_.nic(rank) = {share, share, 0.3, 0.05};
      note(fmt::format("NIC {} loses packets", rank), node, false);
    } else if (kind == 7) {
      const bool inside = cluster_.design.ranks_per_node > 1 && cluster_.pick(2) == 0;
      (inside ? cluster_.gpus[rank].nvlink : cluster_.gpus[rank].pcie) = share;
      note(fmt::format("{} of GPU {} at {:.2f}", inside ? "NVLink" : "PCIe", rank, share), node,
           true);
    } else {
      misconfigure(node, rank, share, kind == 8);
    }
  }

 private:
  // A quarter of the losses lie right at 20%.
  double steady_share() { return cluster_.pick(4) == 0 ? 0.8 : 0.1 + 0.7 * cluster_.uniform(); }

  void note(const std::string& text, int node, bool steady) {
    trial_.staging += " " + text + ";";
    broken.insert(node);
    if (steady) steadily_slow.insert(node);
  }

  // Up to half of the nodes: any of them, or every other one.
  void widespread() {
    if (used_ > 0) return;
    const int nodes = cluster_.design.nodes;
    const bool alternate = cluster_.pick(3) == 0;
    const int count = alternate || cluster_.pick(2) == 0 ? nodes / 2 : 1 + cluster_.pick(nodes / 2);
    const double share = steady_share();
    for (int i = 0; i < count; ++i) {
      const int node = alternate ? 2 * i + 1 : order_[i];
      cluster_.node_rate[node] = share;
      broken.insert(node);
      steadily_slow.insert(node);
    }
    std::stable_partition(order_.begin(), order_.end(),
                          [&](int node) { return broken.contains(node); });
    used_ = count;
    trial_.staging +=
        fmt::format(" {} nodes{} at {:.2f};", count, alternate ? " in turn" : "", share);
  }

  void bad_path() {
    const int gpus = cluster_.design.ranks_per_node;
    const int node = cluster_.pick(cluster_.design.nodes - 1);
    const int a = node * gpus + cluster_.pick(gpus);
    cluster_.paths[{a, a + gpus}] = cluster_.paths[{a + gpus, a}] = steady_share();
    trial_.staging += fmt::format(" path {}-{};", a, a + gpus);
    trial_.is_healthy = false;
  }

  // Healthy hardware that is slow: other work on a GPU, or a tight CPU limit.
  void misconfigure(int node, int rank, double share, bool busy) {
    if (busy) {
      diag::Gpu& gpu = cluster_.nodes[node].gpus[*cluster_.ranks[rank].local_rank];
      gpu.processes = 2;
      gpu.utilization_percent = 90;
      cluster_.gpus[rank].nvlink = cluster_.gpus[rank].pcie = share;
    } else {
      cluster_.nodes[node].host =
          Host{.cpu_quota = CpuQuota{.cpus = 1, .throttled_share_during_test = 0.9}};
      cluster_.node_rate[node] = share;
    }
    trial_.staging +=
        fmt::format(" {} {} at {:.2f};", busy ? "busy GPU" : "CPU limit at rank", rank, share);
    trial_.has_steady_loss = true;
  }

  Cluster& cluster_;
  Trial& trial_;
  std::vector<int> order_;  // those with a fault first
  size_t used_ = 0;
};

}  // namespace

bool Trial::wrongly_passed() const { return has_steady_loss && exit_code_of(report) == kExitPass; }

Trial run_trial(unsigned seed, int most_nodes) {
  Trial trial{.is_healthy = true};
  Cluster cluster = random_cluster(seed, most_nodes, trial.staging);
  Saboteur saboteur(cluster, trial);
  for (int faults = cluster.pick(5); faults > 0; --faults) saboteur.add_fault();
  trial.has_steady_loss |= !saboteur.steadily_slow.empty();
  trial.is_healthy &= saboteur.broken.empty() && !trial.has_steady_loss;
  const Level level = cluster.pick(4) == 0 ? Level::kQuick : Level::kStandard;
  trial.staging += " " + name_of(level);

  trial.report = cluster.run_all(level);
  trial.report.findings = rules::attach_causes(trial.report, trial.report.findings);
  trial.slow_nodes = static_cast<int>(saboteur.steadily_slow.size());
  for (const std::string& name : nodes_to_drain(trial.report)) {
    const int node = static_cast<int>(std::ranges::find(cluster.nodes, name, &Node::name) -
                                      cluster.nodes.begin());
    if (!saboteur.broken.contains(node)) trial.wrongly_drained.push_back(name);
    trial.slow_nodes_drained += saboteur.steadily_slow.contains(node) ? 1 : 0;
  }
  return trial;
}

}  // namespace diag::sim
