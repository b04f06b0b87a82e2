#include "locate/stages/nvlink.hpp"

#include <algorithm>
#include <cmath>

#include "base/stats.hpp"

namespace diag::locate {
namespace {

constexpr int kUnexplainedAttempts = 6;
constexpr int kSwingingAttempts = 9;

double best_of(const std::vector<double>& rates) {
  return *std::max_element(rates.begin(), rates.end());
}

}  // namespace

NvlinkStage::NvlinkStage(const Topology& topology, const CyclePlan& plan, Of of,
                         const std::set<int>& excluded_nodes)
    : topology_(topology), plan_(plan), of_(of) {
  // On the cpu backend a node's ranks talk over loopback.
  plan_.judge_speed &= topology.traits().on_gpus;
  Numbering<std::string> domain_number;
  for (int index = 0; index < static_cast<int>(topology.nodes().size()); ++index) {
    const NodeInfo& node = topology.nodes()[index];
    const std::string& name = of == Of::kNodes ? node.name : node.nvlink_domain;
    if (name.empty() || node.dropped || excluded_nodes.contains(index)) continue;
    const size_t number = domain_number(name);
    if (number == domains_.size()) domains_.push_back({.name = name});
    domains_[number].ranks.insert(domains_[number].ranks.end(), node.ranks.begin(),
                                  node.ranks.end());
  }
  for (Domain& domain : domains_) {
    // Unequal nodes can hang NCCL, so a domain is tested over its fullest ones.
    size_t fullest = 0;
    for (const int rank : domain.ranks)
      fullest = std::max(fullest, topology.node_of(rank).ranks.size());
    std::erase_if(domain.ranks,
                  [&](int rank) { return topology.node_of(rank).ranks.size() < fullest; });
    if (of == Of::kDomains && domain.ranks.size() == fullest) domain.ranks.clear();
  }
  std::erase_if(domains_, [](const Domain& domain) { return domain.ranks.size() < 2; });
  Numbering<std::pair<std::string, size_t>> hardware_class;
  for (Domain& domain : domains_) {
    domain.hardware_class =
        hardware_class({topology.ranks()[domain.ranks.front()].model, domain.ranks.size()});
    domain.expected_busbw = topology.expected_nvlink(domain.ranks);
  }
}

std::map<int, NvlinkStage::Peers> NvlinkStage::peers() const {
  std::map<int, std::vector<double>> rates;
  for (const Domain& domain : domains_) {
    if (!domain.rates.empty()) rates[domain.hardware_class].push_back(best_of(domain.rates));
  }
  std::map<int, Peers> peers;
  for (const auto& [hardware_class, values] : rates)
    peers[hardware_class] = {healthy_rate(values, 0.85), values.size()};
  std::map<int, std::vector<double>> spreads;
  for (const Domain& domain : domains_) {
    // Dips lie far below, so only its three best readings say how the best one varies.
    std::vector<double> sorted = domain.rates;
    std::ranges::sort(sorted, std::greater());
    if (sorted.size() > 2)
      spreads[domain.hardware_class].push_back(std::log(sorted[0] / sorted[2]) / 1.5);
    for (const double rate : domain.rates) {
      Peers& own = peers[domain.hardware_class];
      ++own.readings;
      own.low_readings += rate < kNvlinkThresholds.fail * own.busbw ? 1 : 0;
    }
  }
  for (const auto& [hardware_class, values] : spreads) peers[hardware_class].noise = median(values);
  return peers;
}

std::optional<double> NvlinkStage::healthy_busbw() const {
  std::optional<double> slowest;
  if (!plan_.judge_speed) return slowest;
  for (const auto& [hardware_class, own] : peers())
    slowest = std::min(slowest.value_or(own.busbw), own.busbw);
  return slowest;
}

Swings NvlinkStage::swings(const Domain& domain, const std::map<int, Peers>& peers) const {
  Swings swings;
  if (domain.rates.empty() || !plan_.judge_speed) return swings;
  const Peers& all = peers.at(domain.hardware_class);
  for (const double rate : domain.rates) {
    ++swings.readings;
    swings.low_readings += rate < kNvlinkThresholds.fail * all.busbw ? 1 : 0;
    swings.lowest_ratio = std::min(swings.lowest_ratio, rate / all.busbw);
  }
  swings.other_readings = all.readings - swings.readings;
  swings.other_low_readings = all.low_readings - swings.low_readings;
  return swings;
}

std::optional<double> NvlinkStage::shortfall(const Domain& domain,
                                             const std::map<int, Peers>& peers) const {
  if (domain.rates.empty() || !plan_.judge_speed) return std::nullopt;
  const auto [worst, best] = std::minmax_element(domain.rates.begin(), domain.rates.end());
  const double ratio = *best / peers.at(domain.hardware_class).busbw;
  const double scatter = 1 - *worst / *best;
  if (ratio >= std::exp(-5 * peers.at(domain.hardware_class).noise)) return std::nullopt;
  if (ratio >= kNvlinkThresholds.endpoint || 1 - ratio < 1.5 * scatter) return std::nullopt;
  return ratio;
}

bool NvlinkStage::below_expected(const Domain& domain) const {
  return plan_.judge_speed && !domain.rates.empty() && domain.expected_busbw &&
         best_of(domain.rates) < kExpectedWarnRatio * *domain.expected_busbw;
}

std::optional<Round> NvlinkStage::run_all_reduce(const std::function<bool(const Domain&)>& wanted,
                                                 int most_attempts) {
  Round round{.step = of_ == Of::kNodes ? Step::kNode : Step::kDomain,
              .transfer_s = topology_.traits().in_node_probe_s.value_or(
                  transfer_time_s(plan_.options.level, Load::kSurvey))};
  for (size_t index = 0; index < domains_.size(); ++index) {
    Domain& domain = domains_[index];
    if (domain.dropped || domain.attempts >= most_attempts || !wanted(domain)) continue;
    ++domain.attempts;
    running_.push_back(index);
    round.probes.push_back({ProbeKind::kAllReduce, domain.ranks, {}, domain.expected_busbw});
  }
  if (round.probes.empty()) return std::nullopt;
  return round;
}

// A domain's peers run again too, so that each is judged by the best of as many readings.
std::optional<Round> NvlinkStage::repeat_all_reduce() {
  const std::map<int, Peers> known = peers();
  std::set<int> doubted;  // both hold hardware classes
  std::set<int> swinging;
  for (const Domain& domain : domains_) {
    if (domain.dropped) continue;
    const bool is_short = shortfall(domain, known).has_value();
    if (is_short || below_expected(domain) || domain.attempts > 1)
      doubted.insert(domain.hardware_class);
    if (!domain.rates.empty() && known.at(domain.hardware_class).noise > kNoisy / 2)
      swinging.insert(domain.hardware_class);
    const Swings own = swings(domain, known);
    // Its best reading is fine, and a third are not, which is far more than its peers have.
    if (!is_short && own.low_readings > 0 && own.low_readings * 3 >= own.readings &&
        own.other_low_readings * 8 <= own.other_readings)
      swinging.insert(domain.hardware_class);
  }
  const auto among = [](const std::set<int>& classes) {
    return [&classes](const Domain& domain) {
      return classes.contains(domain.hardware_class) && !domain.last_failed;
    };
  };
  if (auto round = run_all_reduce(among(doubted))) return round;
  return run_all_reduce(among(swinging), kSwingingAttempts);
}

void NvlinkStage::start_pairs() {
  const std::map<int, Peers> known = peers();
  std::vector<Endpoint> endpoints;
  Numbering<std::pair<size_t, int>> pairing_group;
  for (size_t index = 0; index < domains_.size(); ++index) {
    const Domain& domain = domains_[index];
    // With too few peers, a domain's own pairs are all that its GPUs can be compared with.
    const bool alone = plan_.judge_speed && plan_.options.level != Level::kQuick &&
                       !domain.rates.empty() && known.at(domain.hardware_class).domains < 3;
    const bool odd = domain.last_failed || domain.corruptions > 0 || shortfall(domain, known) ||
                     below_expected(domain);
    if (domain.dropped || domain.ranks.size() < 3 || !(alone || odd)) continue;
    for (const int rank : domain.ranks) {
      // A domain's pairs must leave their node.
      const int rail = of_ == Of::kDomains ? topology_.rail_of(rank) : 0;
      endpoints.push_back({.pairing_group = pairing_group({index, rail}),
                           .hardware_class = static_cast<int>(index)});
      pair_ranks_.push_back(rank);
      pair_domains_.push_back(index);
    }
  }
  SearchSettings settings{.seed = plan_.number, .policies = hard_policies()};
  for (const auto& [hardware_class, own] : known)
    settings.least_noise = std::max(settings.least_noise, 1.5 * own.noise);
  // Pairs inside a node differ by design, with the PCIe switches and bridges between them.
  if (plan_.judge_speed) settings.policies.push_back({FaultMode::kSlow, kNvlinkThresholds, false});
  pairs_.emplace(std::move(endpoints), std::move(settings));
}

std::optional<Round> NvlinkStage::next() {
  if (finished_) return std::nullopt;
  running_.clear();
  if (!pairs_) {
    if (auto round = run_all_reduce([](const Domain& domain) { return domain.attempts == 0; }))
      return round;
    if (auto round = repeat_all_reduce()) return round;
    start_pairs();
  }
  if (std::optional<PairRound> pair_round = pairs_->next()) {
    pair_round_ = std::move(*pair_round);
    Round round{.step = of_ == Of::kNodes ? Step::kNode : Step::kDomain,
                .transfer_s = topology_.traits().in_node_probe_s.value_or(
                    transfer_time_s(plan_.options.level, pair_round_.load))};
    for (const auto& [a, b] : pair_round_.pairs) {
      round.probes.push_back({ProbeKind::kAllReduce, {pair_ranks_[a], pair_ranks_[b]}});
    }
    return round;
  }
  std::set<std::pair<FaultMode, std::string>> explained;
  for (const Fault& fault : pair_faults()) explained.emplace(fault.mode, fault.domain);
  auto round = run_all_reduce([&](const Domain& domain) {
    return (domain.last_failed && domain.failures == 1 &&
            !explained.contains({FaultMode::kUnreachable, domain.name})) ||
           (domain.corruptions == 1 && !domain.last_failed);
  });
  // With no slow GPU to show for it, three low readings in a row may have been dips.
  const std::map<int, Peers> known = peers();
  const auto is_unexplained = [&](const Domain& domain) {
    return shortfall(domain, known) && !domain.last_failed &&
           !explained.contains({FaultMode::kSlow, domain.name});
  };
  if (!round) round = run_all_reduce(is_unexplained, kUnexplainedAttempts);
  finished_ = !round;
  return round;
}

void NvlinkStage::record(const Round&, const std::vector<ProbeResult>& results) {
  if (running_.empty()) return pairs_->record(pair_round_, readings_of(pair_round_, results));
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<PairResult> reading = reading_of({}, results[i]);
    if (!reading) continue;
    Domain& domain = domains_[running_[i]];
    domain.last_failed = reading->failed;
    domain.failures += reading->failed ? 1 : 0;
    domain.corruptions += reading->corrupt ? 1 : 0;
    if (reading->busbw) domain.rates.push_back(reading->busbw->front());
  }
}

void NvlinkStage::drop(int node) {
  const auto is_there = [&](int rank) { return topology_.ranks()[rank].node == node; };
  for (Domain& domain : domains_)
    domain.dropped |= std::any_of(domain.ranks.begin(), domain.ranks.end(), is_there);
  for (size_t endpoint = 0; endpoint < pair_ranks_.size(); ++endpoint) {
    if (is_there(pair_ranks_[endpoint])) pairs_->drop(static_cast<int>(endpoint));
  }
}

}  // namespace diag::locate
