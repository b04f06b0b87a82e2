#include "run/team.hpp"

#include "base/stats.hpp"
#include "base/text.hpp"
#include "facts/facts.hpp"

namespace diag {
namespace {

// Filling or verifying on a busy host, which the other ranks must wait for.
constexpr double kHostBytesPerSecond = 100e6;
// NCCL connects to each peer of a send or receive at its first use. The time is assumed.
constexpr double kConnectPerPeer_s = 0.25;
constexpr size_t kMostCases = 1000;
constexpr size_t kWarningsKept = 8;

auto rate_key(const MeasureSpec& spec) {
  return std::tuple(spec.collective, spec.type, spec.op, spec.root);
}

Request request_for(const Job& job, Team& team, TaskKind kind) {
  return {&team,
          {.kind = kind,
           .timeout_s = job.limits.timeout_s,
           .setup_timeout_s = job.limits.setup_timeout_s},
          kind == TaskKind::kConnect ? "connecting" : name_of(kind)};
}

void add_new(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& item : more) {
    if (std::ranges::count(all, item) == 0) all.push_back(item);
  }
}

// Only what a rank does with the user's own settings describes it.
void learn_about_rank(Job& job, const Team& team, size_t position) {
  const Reply& reply = team.replies[position];
  Rank& rank = job.report.ranks[team.ranks[position]];
  if (reply.measured && !reply.measured->gpu_sample.is_null() && rank.device.pci) {
    record_under_load(job.node_of(rank.rank), *rank.device.pci, reply.measured->gpu_sample);
  }
  if (team.tentative) return;
  if (reply.device && !rank.device.backend) rank.device = *reply.device;
  if (reply.cpus) rank.cpus = reply.cpus;
  if (rank.warnings.size() < kWarningsKept) add_new(rank.warnings, reply.warnings);
  if (!reply.path || !team.connected) return;
  TrafficPath& path = rank.path ? *rank.path : rank.path.emplace();
  add_new(path.transports, reply.path->transports);
  add_new(path.nics, reply.path->nics);
  if (reply.path->gpudirect)
    path.gpudirect = path.gpudirect.value_or(true) && *reply.path->gpudirect;
  // With more ranks, NCCL may send through a neighbour's NIC.
  if (team.ranks.size() == 2) add_new(rank.nics, reply.path->nics);
}

void run_requests(Job& job, const std::vector<Request>& requests) {
  if (requests.empty()) return;
  job.session.perform(requests);
  bool logged = false;
  for (const Request& request : requests) {
    Team& team = *static_cast<Team*>(request.group);
    for (size_t i = 0; i < team.ranks.size(); ++i) learn_about_rank(job, team, i);
    const bool failed = team.failure && team.failure->cause != Failure::Cause::kUnsupported;
    if (failed) team.connected = false;
    if (failed && !logged && team.failure->attribution.evidence.contains("interconnect")) {
      logged = true;
      const Attribution& found = team.failure->attribution;
      job.announce(fmt::format("{}; interconnect state: {}", found.error,
                               dump(found.evidence["interconnect"])));
    }
    const bool worth_retrying = request.task.kind == TaskKind::kConnect || request.task.measure;
    if (team.tentative || !worth_retrying || job.cases.size() >= kMostCases) continue;
    if (failed || !corruptions_of(team).empty()) {
      job.cases.push_back({failed ? Kind::kUnreachable : Kind::kCorruption, team.ranks, team.setups,
                           request.task.measure.value_or(
                               brief_spec(job, Collective::kAllReduce, first_size_bytes(team))),
                           nics_of(team)});
    }
  }
}

Request measure_request(const Job& job, const Order& order) {
  Team& team = *order.team;
  const Team::Rate rate = team.rate_of(order.spec);
  team.spec = order.spec;
  team.spec.expected_s = rate.seconds;
  if (order.spec.bytes > rate.bytes && rate.bytes > 0) {
    team.spec.expected_s *= static_cast<double>(order.spec.bytes) / static_cast<double>(rate.bytes);
  }
  Request request = request_for(job, team, TaskKind::kMeasure);
  request.task.measure = team.spec;
  request.operation =
      fmt::format("{} of {}", name_of(order.spec.collective), format_bytes(order.spec.bytes));
  const Collective collective = order.spec.collective;
  if (job.on_gpu() && rate.bytes == 0 &&
      (collective == Collective::kAllToAll || collective == Collective::kGather ||
       collective == Collective::kScatter)) {
    request.task.setup_timeout_s += kConnectPerPeer_s * static_cast<double>(team.ranks.size() - 1);
  }
  const bool on_host = !job.on_gpu() || std::ranges::any_of(team.ranks, [&](int rank) {
    return job.report.ranks[rank].device.host_verification.has_value();
  });
  if (on_host) {
    request.task.timeout_s += static_cast<double>(order.spec.bytes) / kHostBytesPerSecond;
    request.task.setup_timeout_s +=
        static_cast<double>(std::max(order.spec.bytes, order.spec.buffer_bytes)) /
        kHostBytesPerSecond;
  }
  return request;
}

void measure_at_once(Job& job, const std::vector<Order>& orders) {
  std::vector<Request> requests;
  for (const Order& order : orders) {
    if (order.team->ok()) requests.push_back(measure_request(job, order));
  }
  run_requests(job, requests);
  for (const auto& [team, spec] : orders) {
    if (!team->ok() || spec.bytes < team->rate_of(spec).bytes) continue;
    double slowest_us = 0;
    for (const Reply& reply : team->replies) {
      slowest_us = std::max(slowest_us, reply.measured->time_us);
    }
    team->rates[rate_key(spec)] = {spec.bytes, slowest_us / 1e6};
  }
}

// The largest size whose time can be foreseen well enough to set a deadline.
uint64_t reach_bytes(const Order& order) {
  const Team::Rate rate = order.team->rate_of(order.spec);
  return std::max(first_size_bytes(*order.team), rate.bytes * (rate.seconds < 0.1 ? 16 : 4));
}

}  // namespace

Team::Rate Team::rate_of(const MeasureSpec& kind) const {
  const auto found = rates.find(rate_key(kind));
  return found == rates.end() ? Rate{} : found->second;
}

Team make_team(const Job& job, std::vector<int> ranks, Settings settings) {
  std::set<Reach> reaches = {Reach::kEverything};
  if (settings == Settings::kProbe) reaches.insert({Reach::kProbes, Reach::kPartialNodes});
  if (!job.has_only_whole_nodes(ranks)) reaches.insert(Reach::kPartialNodes);
  Team team;
  for (const int rank : ranks) team.setups.push_back(job.setup_for(rank, reaches));
  team.ranks = std::move(ranks);
  return team;
}

std::vector<Team*> pointers_to(std::vector<Team>& teams) {
  std::vector<Team*> pointers;
  pointers.reserve(teams.size());
  for (Team& team : teams) pointers.push_back(&team);
  return pointers;
}

void perform(Job& job, const std::vector<Team*>& teams, TaskKind kind) {
  std::vector<Request> requests;
  for (Team* team : teams) {
    if (team->ok()) requests.push_back(request_for(job, *team, kind));
  }
  run_requests(job, requests);
}

void connect(Job& job, const std::vector<Team*>& teams) {
  perform(job, teams, TaskKind::kOffer);
  std::vector<Request> requests;
  for (Team* team : teams) {
    if (!team->ok()) continue;
    Request& request = requests.emplace_back(request_for(job, *team, TaskKind::kConnect));
    request.offers.assign(team->ranks.size(), {team->replies[0].offer->to_all});
    for (const Reply& reply : team->replies) {
      for (size_t to = 0; to < reply.offer->to_each.size(); ++to) {
        request.offers[to].to_each.push_back(reply.offer->to_each[to]);
      }
    }
    team->connected = true;
  }
  run_requests(job, requests);
}

void measure(Job& job, const std::vector<Order>& orders) {
  for (;;) {
    std::vector<Order> approach;
    for (const Order& order : orders) {
      if (!order.team->ok() || order.spec.bytes <= reach_bytes(order)) continue;
      MeasureSpec spec = order.spec;
      spec.bytes = reach_bytes(order);
      spec.warmups = job.on_gpu() ? 1 : 0;
      spec.iterations = 1;
      spec.checks = spec.lead_in_bytes = 0;
      spec.per_iteration = spec.check_timed = spec.sample_gpu = false;
      approach.push_back({order.team, spec});
    }
    if (approach.empty()) break;
    measure_at_once(job, approach);
  }
  measure_at_once(job, orders);
}

void disconnect(Job& job, const std::vector<Team*>& teams) {
  std::vector<Team> closing;
  for (Team* team : teams) {
    if (!std::exchange(team->connected, false)) continue;
    closing.push_back({{team->ranks, team->setups, team->tentative}});
  }
  perform(job, pointers_to(closing), TaskKind::kClose);
  for (const Team& team : closing) {
    if (team.ok() || team.tentative || team.failure->cause != Failure::Cause::kUnexplained)
      continue;
    if (std::ranges::count(job.findings, "teardown_failed", &Finding::id) > 0) continue;
    job.findings.push_back({.id = "teardown_failed",
                            .kind = team.failure->attribution.kind,
                            .severity = Severity::kWarn,
                            .summary = "A communicator that had worked could not be closed: " +
                                       team.failure->attribution.error,
                            .evidence = team.failure->attribution.evidence,
                            .action = "Jobs may hang as they end. Try another NCCL version."});
  }
}

uint64_t first_size_bytes(const Team& team) {
  uint64_t bytes = uint64_t{64} << 10;
  while (bytes < 16 * team.ranks.size()) bytes *= 4;
  return bytes;
}

MeasureSpec brief_spec(const Job& job, Collective collective, uint64_t bytes) {
  // NCCL may connect at a size's first use; Gloo has connected already.
  return {.collective = collective,
          .bytes = bytes,
          .warmups = job.on_gpu() ? 1 : 0,
          .check_timed = true};
}

Measurement measurement_of(const Team& team, const std::string& step) {
  const MeasureSpec& spec = team.spec;
  const int ranks = static_cast<int>(team.ranks.size());
  Measurement result{.step = step,
                     .collective = name_of(spec.collective),
                     .bytes = rounded_bytes(spec.collective, spec.type, spec.bytes, ranks),
                     .count = layout_of(spec.collective, spec.type, spec.bytes, 0, ranks).count,
                     .type = name_of(spec.type),
                     .op = name_of(reduces(spec.collective) ? spec.op : RedOp::kNone),
                     .in_place = spec.in_place,
                     .ranks = team.ranks,
                     .iterations = spec.iterations};
  if (has_root(spec.collective)) result.root = spec.root;
  std::vector<double> iteration_us(team.replies[0].measured->iteration_us.size());
  for (const Reply& reply : team.replies) {
    const MeasureResult& measured = *reply.measured;
    result.rank_time_us.push_back(measured.time_us);
    if (measured.checked) {
      result.wrong = result.wrong.value_or(0) + (measured.wrong ? measured.wrong->elements : 0);
    }
    for (size_t i = 0; i < iteration_us.size(); ++i) {
      iteration_us[i] += measured.iteration_us.at(i) / ranks;
    }
  }
  if (iteration_us.size() > 1) {
    result.spread = {quantile(iteration_us, 0), median(iteration_us), quantile(iteration_us, 1),
                     stdev(iteration_us)};
  }
  set_time(result, mean(result.rank_time_us));
  return result;
}

void set_time(Measurement& measurement, double time_us) {
  measurement.time_us = time_us;
  measurement.algbw = time_us > 0 ? static_cast<double>(measurement.bytes) / 1e3 / time_us : 0;
  measurement.busbw =
      measurement.algbw * bus_factor(parse_name<Collective>(measurement.collective, "collective"),
                                     static_cast<int>(measurement.ranks.size()));
}

std::vector<std::vector<std::string>> nics_of(const Team& team) {
  std::vector<std::vector<std::string>> nics;
  nics.reserve(team.replies.size());
  for (const Reply& reply : team.replies) nics.push_back(reply.path.value_or(TrafficPath{}).nics);
  return nics;
}

std::vector<Corruption> corruptions_of(const Team& team) {
  std::vector<Corruption> found;
  for (size_t i = 0; i < team.replies.size(); ++i) {
    const auto& measured = team.replies[i].measured;
    if (!measured || !measured->wrong) continue;
    const WrongData& wrong = *measured->wrong;
    found.push_back(
        {team.ranks[i], wrong.elements, wrong.offset_bytes, wrong.expected, wrong.actual});
  }
  return found;
}

}  // namespace diag
