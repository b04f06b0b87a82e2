#include "locate/stages/rails.hpp"

#include <algorithm>

#include "locate/stages/designs.hpp"

namespace diag::locate {

std::string Exclusions::side_of(int node) const {
  const auto found = sides.find(node);
  return found == sides.end() ? "" : found->second;
}

void Exclusions::add(const Topology& topology, const Fault& fault) {
  const auto node = [&](const std::string& name) { return *topology.find_node(name); };
  if (fault.scope == Scope::kBoundary) {
    for (const std::string& name : fault.groups[1])
      sides[node(name)] += fault.groups[1].front() + "\n";
  } else if (fault.scope == Scope::kPath) {
    const Suspect& a = fault.suspects.front();
    const Suspect& b = fault.suspects.back();
    node_pairs.insert(Pair{node(a.node), node(b.node)}.sorted());
    if (a.node == b.node) nodes.insert(node(a.node));
    for (const int first : topology.nodes()[node(a.node)].ranks) {
      for (const int second : topology.nodes()[node(b.node)].ranks) {
        if (a.rank.value_or(first) == first && b.rank.value_or(second) == second) {
          rank_pairs.insert(Pair{first, second}.sorted());
        }
      }
    }
  } else if (!fault.suspects.empty()) {
    const Suspect& suspect = fault.suspects.front();
    nodes.insert(node(suspect.node));
    for (const int rank : topology.nodes()[node(suspect.node)].ranks) {
      const bool named = suspect.rank ? suspect.rank == rank
                                      : !suspect.nic || suspect.nic == topology.suspect(rank).nic;
      if (named) ranks.insert(rank);
    }
  } else {
    for (const int rank : fault.unreachable_ranks) {
      ranks.insert(rank);
      nodes.insert(topology.ranks()[rank].node);
    }
  }
}

RailStage::RailStage(Topology& topology, const CyclePlan& plan, const Exclusions& exclusions)
    : topology_(topology),
      plan_(plan),
      search_([&] {
        std::vector<Endpoint> endpoints = make_endpoints(exclusions);
        return PairSearch(std::move(endpoints), make_settings(exclusions));
      }()),
      per_nic_(topology) {}

std::vector<Endpoint> RailStage::make_endpoints(const Exclusions& exclusions) {
  const std::vector<int> classes = link_classes(topology_);
  Numbering<std::pair<int, std::string>> pairing_group;
  std::vector<Endpoint> endpoints;
  endpoints_.resize(topology_.ranks().size());
  for (const NodeInfo& node : topology_.nodes()) {
    for (const int rank : node.ranks) {
      const RankInfo& info = topology_.ranks()[rank];
      endpoints_[rank] = static_cast<int>(endpoints.size());
      ranks_.push_back(rank);
      endpoints.push_back(
          {.pairing_group = pairing_group({info.rail, exclusions.side_of(info.node)}),
           .hardware_class = classes[rank],
           .active = !node.dropped && !exclusions.ranks.contains(rank),
           .ports = topology_.ports(rank)});
    }
  }
  return endpoints;
}

SearchSettings RailStage::make_settings(const Exclusions& exclusions) const {
  const Level level = plan_.options.level;
  SearchSettings settings{
      .all_pairs = level == Level::kFull, .seed = plan_.number, .policies = hard_policies()};
  for (const auto& [a, b] : exclusions.rank_pairs)
    settings.avoided.insert(Pair{endpoints_[a], endpoints_[b]}.sorted());
  if (!plan_.judge_speed) return settings;
  settings.policies.push_back({FaultMode::kLossy, kLossThresholds});
  settings.policies.push_back({.mode = FaultMode::kSlow,
                               .thresholds = kLinkThresholds,
                               .floor_busbw = plan_.options.link_floor_busbw.value_or(0),
                               .proves_fit = true});
  settings.policies.push_back(latency_policy());
  return settings;
}

Policy RailStage::latency_policy() const {
  const bool tcp = topology_.over_tcp();
  return {FaultMode::kLatency, tcp ? kTcpLatencyThresholds : kRdmaLatencyThresholds, !tcp};
}

std::map<int, RailStage::ClassRate> RailStage::class_rates() const {
  if (!plan_.judge_speed) return {};
  const PairResults& pair_results = search_.pair_results();
  std::map<int, std::vector<double>> healthy;
  std::map<int, std::vector<double>> expected;
  for (const PairResult& reading : pair_results.readings()) {
    const auto [a, b] = reading.pair;
    if (!pair_results.timed(reading) || pair_results.load(reading.round) != Load::kSurvey) continue;
    const int hardware_class = pair_results.endpoints()[a].hardware_class;
    healthy[hardware_class].push_back(pair_results.established(a)->busbw);
    if (const auto rate = topology_.expected_link(ranks_[a], ranks_[b]))
      expected[hardware_class].push_back(*rate);
  }
  std::map<int, ClassRate> class_rates;
  for (const auto& [hardware_class, rates] : healthy) {
    class_rates[hardware_class].busbw = upper_median(rates);
    if (expected[hardware_class].size() * 2 >= rates.size())
      class_rates[hardware_class].expected_busbw = upper_median(expected[hardware_class]);
  }
  return class_rates;
}

bool RailStage::falls_short(const ClassRate& class_rate, double busbw) const {
  return busbw < plan_.options.link_floor_busbw.value_or(0) ||
         busbw < kExpectedWarnRatio * class_rate.expected_busbw.value_or(0);
}

void RailStage::ask_for_pins() {
  std::map<int, const EndpointFault*> by_rank;
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    for (const EndpointFault& fault : search_.diagnosis(mode).endpoints)
      by_rank[ranks_[fault.endpoint]] = &fault;
  }
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    for (const Fault& fault : endpoint_faults(mode)) {
      const std::optional<int> rank = fault.suspects.front().rank;
      if (fault.scope != Scope::kNic || !rank || fault.swings) continue;
      std::vector<int> partners;
      for (const int endpoint : by_rank.at(*rank)->partners) partners.push_back(ranks_[endpoint]);
      per_nic_.add(
          *rank, std::move(partners),
          search_.pair_results().established(endpoints_[*rank]).value_or(HealthyRate{}).busbw);
    }
  }
}

std::optional<Round> RailStage::next() {
  if (finished_) return std::nullopt;
  pair_round_ = search_.next();
  if (!pair_round_) {
    for (const auto& [hardware_class, class_rate] : class_rates()) {
      if (falls_short(class_rate, class_rate.busbw)) search_.check_in_isolation(hardware_class);
    }
    pair_round_ = search_.next();
  }
  if (!pair_round_) {
    ask_for_pins();
    std::optional<Round> pinned =
        per_nic_.next(transfer_time_s(plan_.options.level, Load::kIsolated));
    finished_ = !pinned;
    return pinned;
  }
  Round round{.step = pair_round_->load == Load::kSurvey ? Step::kRail : Step::kFollowUp,
              .transfer_s = transfer_time_s(plan_.options.level, pair_round_->load)};
  if (pair_round_->longer) round.transfer_s *= 3;
  round.probes.reserve(pair_round_->pairs.size());
  for (const auto& [a, b] : pair_round_->pairs) {
    round.probes.push_back({ProbeKind::kLink,
                            {ranks_[a], ranks_[b]},
                            {},
                            topology_.expected_link(ranks_[a], ranks_[b])});
  }
  return round;
}

void RailStage::record(const Round& round, const std::vector<ProbeResult>& results) {
  if (!pair_round_) return per_nic_.record(round, results);
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t side = 0; side < std::min<size_t>(results[i].paths.size(), 2); ++side) {
      const int rank = round.probes[i].ranks[side];
      if (topology_.learn(rank, results[i].paths[side]))
        search_.set_ports(endpoints_[rank], topology_.ports(rank));
    }
  }
  search_.replace_policy(latency_policy());
  search_.record(*pair_round_, readings_of(*pair_round_, results));
}

void RailStage::drop(int node) {
  for (const int rank : topology_.nodes()[node].ranks) search_.drop(endpoints_[rank]);
  finished_ = false;
}

void RailStage::revisit(int node, bool failed) {
  std::vector<int> endpoints;
  for (const int rank : topology_.nodes()[node].ranks) endpoints.push_back(endpoints_[rank]);
  search_.revisit(endpoints, failed);
  finished_ = false;
}

void RailStage::survey_between(int first, int second) {
  for (const int a : topology_.nodes()[first].ranks) {
    for (const int b : topology_.nodes()[second].ranks)
      search_.survey_pair({endpoints_[a], endpoints_[b]});
  }
  finished_ = false;
}

std::optional<double> RailStage::healthy_busbw(int rank) const {
  const auto healthy = search_.pair_results().established(endpoints_[rank]);
  return healthy ? std::optional(healthy->busbw) : std::nullopt;
}

std::vector<Pair> RailStage::dips() const {
  const PairResults& pair_results = search_.pair_results();
  std::vector<Pair> pairs;
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kSlow}) {
    if (mode == FaultMode::kSlow && search_.congestion()) continue;
    for (const PathFault& dip : search_.diagnosis(mode).recovered) {
      // Retests favour endpoints that have dipped already.
      const auto is_surveyed_dip = [&](int index) {
        const PairResult& reading = pair_results.readings()[index];
        return reading.pair == dip.pair && pair_results.load(reading.round) == Load::kSurvey &&
               (reading.failed || (pair_results.timed(reading) &&
                                   pair_results.ratio(reading) < kLinkThresholds.tier));
      };
      if (std::ranges::none_of(pair_results.readings_of(dip.pair.a), is_surveyed_dip)) continue;
      pairs.push_back({ranks_[dip.pair.a], ranks_[dip.pair.b]});
    }
  }
  return pairs;
}

}  // namespace diag::locate
