#include "run/probes.hpp"

#include <cmath>

#include "base/text.hpp"

namespace diag {
namespace {

constexpr uint64_t kLeadInBytes = uint64_t{256} << 10;
constexpr int kLatencyIterations = 12;
constexpr int kMostIterations = 200;
constexpr int kMostAttempts = 3;

// The first traffic is the barrier that ends the set-up, so a dead NIC fails there too.
bool reached_a_nic(const Reply& reply) {
  return (reply.path && !reply.path->nics.empty()) ||
         std::ranges::any_of(reply.warnings, [](const std::string& warning) {
           return contains(warning, "Got completion") || contains(warning, "ibv_modify_qp");
         });
}

// Past this size a probe gets no faster, and more iterations fill the time instead. An all_reduce
// over an NVL72 rack reaches only 70% of its rate at 512 MiB.
uint64_t saturating_bytes(const Job& job, const Round& round) {
  const bool through_nvswitch = std::ranges::any_of(round.probes, [](const Probe& probe) {
    return probe.kind == ProbeKind::kAllReduce && probe.expected_busbw;
  });
  return uint64_t{!job.on_gpu() ? 16U : through_nvswitch ? 4096U : 512U} << 20;
}

class RoundRunner {
 public:
  RoundRunner(Job& job, const Round& round, int number)
      : job_(job),
        round_(round),
        number_(number),
        largest_bytes_(std::min(job.buffer_limit_bytes(), saturating_bytes(job, round))),
        results_(round.probes.size()) {
    const bool multi_node_nvlink = has_multi_node_nvlink(job.report);
    for (const Probe& probe : round.probes) teams_.push_back(team_for(probe, multi_node_nvlink));
  }

  std::vector<ProbeResult> run() {
    connect(job_, pointers_to(teams_));
    measure_latency();
    transfer(0);
    transfer(1);
    for (size_t i = 0; i < teams_.size(); ++i) conclude(teams_[i], results_[i]);
    disconnect(job_, pointers_to(teams_));
    return std::move(results_);
  }

 private:
  bool is_link(size_t i) const { return round_.probes[i].kind == ProbeKind::kLink; }

  bool crosses_nodes(const std::vector<int>& ranks) const {
    return job_.report.ranks[ranks.front()].node != job_.report.ranks[ranks.back()].node;
  }

  Team team_for(const Probe& probe, bool multi_node_nvlink) const {
    Team team = make_team(job_, probe.ranks, Settings::kProbe);
    const bool over_nics = probe.kind == ProbeKind::kLink && crosses_nodes(probe.ranks) &&
                           round_.step != "domain" && job_.on_gpu();
    for (size_t i = 0; over_nics && i < team.setups.size(); ++i) {
      // Only where it matters, because any changed setting costs a fresh worker.
      if (multi_node_nvlink) team.setups[i].overrides["NCCL_MNNVL_ENABLE"] = "0";
      if (i >= probe.pinned_nics.size() || probe.pinned_nics[i].empty()) continue;
      team.setups[i].overrides["NCCL_IB_HCA"] = "=" + probe.pinned_nics[i];
      team.tentative = true;
    }
    return team;
  }

  void measure_latency() {
    std::vector<Order> orders;
    for (size_t i = 0; i < teams_.size(); ++i) {
      if (!is_link(i)) continue;
      orders.push_back(
          {&teams_[i], {.bytes = 8, .iterations = kLatencyIterations, .per_iteration = true}});
    }
    measure(job_, orders);
    for (size_t i = 0; i < teams_.size(); ++i) {
      if (!is_link(i) || !teams_[i].ok()) continue;
      // The best iteration is the least disturbed by the host.
      results_[i].latency_us = measurement_of(teams_[i], round_.step).spread.value().min_us;
    }
  }

  MeasureSpec spec_for(size_t i, int sender) const {
    const Collective collective = is_link(i) ? Collective::kBroadcast
                                  : round_.probes[i].kind == ProbeKind::kAllReduce
                                      ? Collective::kAllReduce
                                      : Collective::kAllToAll;
    MeasureSpec spec = brief_spec(job_, collective, first_size_bytes(teams_[i]));
    spec.root = sender;
    spec.in_place = is_link(i);  // which spares the sender a copy
    return spec;
  }

  // Grows the size until its time says what fills the round's time.
  void find_rates(std::vector<Order> orders) {
    for (Order& order : orders) order.spec.check_timed = false;
    while (!orders.empty()) {
      measure(job_, orders);
      std::erase_if(orders, [&](const Order& order) {
        return !order.team->ok() || order.spec.bytes >= largest_bytes_ ||
               order.team->rate_of(order.spec).seconds >= round_.transfer_s / 8;
      });
      for (Order& order : orders) order.spec.bytes = std::min(order.spec.bytes * 4, largest_bytes_);
    }
  }

  void fit_to_time(Order& order) {
    const Team::Rate rate = order.team->rate_of(order.spec);
    const double total_bytes =
        round_.transfer_s * static_cast<double>(rate.bytes) / std::max(rate.seconds, 1e-6);
    MeasureSpec& spec = order.spec;
    const auto fitting_bytes = static_cast<uint64_t>(total_bytes) / 4096 * 4096;
    spec.bytes = std::max(spec.bytes, std::min(fitting_bytes, largest_bytes_));
    spec.iterations = static_cast<int>(
        std::clamp(total_bytes / static_cast<double>(spec.bytes), 1.0, double{kMostIterations}));
    if (spec.collective == Collective::kBroadcast) {
      spec.lead_in_bytes = std::min(kLeadInBytes, spec.bytes);
    }
    if (job_.on_gpu() && crosses_nodes(order.team->ranks)) {
      for (const int rank : order.team->ranks) {
        spec.sample_gpu = job_.sampled_under_load.insert(rank).second || spec.sample_gpu;
      }
    }
  }

  void transfer(int sender) {
    std::vector<Order> orders;
    for (size_t i = 0; i < teams_.size(); ++i) {
      if (sender == 0 || is_link(i)) orders.push_back({&teams_[i], spec_for(i, sender)});
    }
    find_rates(orders);
    // A stall while finding the rate makes a reading short, and a short one reads high, by the
    // link's burst. It is taken again, unless it has found wrong data.
    for (int attempt = 1; !orders.empty(); ++attempt) {
      std::erase_if(orders, [](const Order& order) { return !order.team->ok(); });
      for (Order& order : orders) fit_to_time(order);
      measure(job_, orders);
      std::erase_if(orders, [&](const Order& order) {
        const Team& team = *order.team;
        if (!team.ok()) return true;
        if (attempt < kMostAttempts && too_short(order) && corruptions_of(team).empty())
          return false;
        record(&team - teams_.data(), sender);
        return true;
      });
    }
  }

  bool too_short(const Order& order) const {
    const double took_s = order.team->rate_of(order.spec).seconds * order.spec.iterations;
    return took_s < 0.4 * round_.transfer_s && order.spec.iterations < kMostIterations;
  }

  void record(size_t i, int sender) {
    const Team& team = teams_[i];
    ProbeResult& result = results_[i];
    Measurement reading = measurement_of(team, round_.step);
    reading.round = number_;
    reading.expected_busbw = round_.probes[i].expected_busbw;
    if (is_link(i)) {
      // The sender is done once its last bytes are queued, so only the receiver's time is true.
      std::swap(reading.ranks[0], reading.ranks[sender]);
      std::swap(reading.rank_time_us[0], reading.rank_time_us[sender]);
      reading.root = 0;
      reading.spread.reset();
      reading.latency_us = result.latency_us;
      set_time(reading, reading.rank_time_us[1]);
    }
    result.busbw.push_back(reading.busbw);
    for (const Corruption& found : corruptions_of(team)) result.corruptions.push_back(found);
    result.paths.clear();
    for (const Reply& reply : team.replies) {
      result.paths.push_back(reply.path.value_or(TrafficPath{}));
    }
    if (job_.on_gpu() && is_link(i) && !team.tentative) keep_if_slowest(team, reading.busbw);
    job_.report.measurements.push_back(std::move(reading));
  }

  void keep_if_slowest(const Team& team, double busbw) {
    for (const int rank : team.ranks) {
      RetryCase& kept = job_.slowest_links[rank];
      if (kept.ranks.empty() || busbw < kept.busbw) {
        kept = {Kind::kSlow, team.ranks, team.setups, team.spec, nics_of(team), busbw};
      }
    }
  }

  static void conclude(const Team& team, ProbeResult& result) {
    result.status = ProbeResult::Status::kMeasured;
    if (team.ok()) return;
    const Failure& failure = *team.failure;
    // A network plugin may refuse a changed setting, which says nothing about the NIC.
    const bool refused = team.tentative && failure.during != TaskKind::kMeasure &&
                         !failure.attribution.timed_out &&
                         std::ranges::none_of(team.replies, reached_a_nic);
    result.status = failure.cause == Failure::Cause::kUnexplained && !refused
                        ? ProbeResult::Status::kFailed
                        : ProbeResult::Status::kNotTested;
    result.busbw.clear();
    result.error = failure.attribution.error;
    result.evidence = failure.attribution.evidence;
    result.paths.clear();
    for (const Reply& reply : team.replies) {
      result.paths.push_back(reply.path.value_or(TrafficPath{}));
    }
  }

  Job& job_;
  const Round& round_;
  int number_;
  uint64_t largest_bytes_;
  std::vector<Team> teams_;
  std::vector<ProbeResult> results_;
};

}  // namespace

std::vector<ProbeResult> run_probes(Job& job, const Round& round, int round_number) {
  return RoundRunner(job, round, round_number).run();
}

bool has_multi_node_nvlink(const Report& report) {
  std::map<std::string, const Node*> first_member;
  for (const Node& node : report.nodes) {
    if (node.labels.contains("clique")) return true;
    for (const Gpu& gpu : node.gpus) {
      if (gpu.clique && first_member.emplace(*gpu.clique, &node).first->second != &node)
        return true;
    }
  }
  return false;
}

}  // namespace diag
