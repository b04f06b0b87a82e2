#include <algorithm>
#include <random>

#include "locate/search/pair_search.hpp"

// The rounds that decide whether something slow is a fault, congestion or chance.
namespace diag::locate {
namespace {

constexpr int kFollowUpRounds = 40;
// Congestion can slow thousands of pairs. The worst are retested, and speak for the rest.
constexpr int kFreshPathRounds = 6;
constexpr int kWatchRounds = 24;
// A screening round has one pair for five endpoints, which a fabric oversubscribed 2.5:1 can carry.
constexpr size_t kScreenDivisor = 5;

double slower_way(const PairResult& reading) {
  return std::min((*reading.busbw)[0], (*reading.busbw)[1]);
}

}  // namespace

size_t PairSearch::isolated_pairs(int pairing_group) const {
  if (pair_results_.needs_solitude()) return 1;
  return std::max<size_t>(1, pairing_groups_.at(pairing_group).size() / isolated_divisor_);
}

std::vector<RetestRequest> PairSearch::soft_requests() const {
  const int spare = settings_.all_pairs ? survey_rounds_ : 0;
  // Half of a cluster may be slow, and each endpoint that is confirmed earns its rounds back.
  double earned = 0;
  for (const EndpointFault& fault : diagnosis(FaultMode::kSlow).endpoints) {
    if (!fault.metrics.confirmed) continue;
    const int pairing_group = pair_results_.endpoints()[fault.endpoint].pairing_group;
    earned += fault.metrics.isolated_readings /
              static_cast<double>(isolated_pairs(pairing_group) * pairing_groups_.size());
  }
  const bool has_rounds =
      follow_up_rounds_ - watch_rounds_ < kFollowUpRounds + spare + static_cast<int>(earned);
  std::vector<RetestRequest> requests;
  for (const FaultMode mode : {FaultMode::kLossy, FaultMode::kSlow, FaultMode::kLatency}) {
    for (const RetestRequest& request : diagnosis(mode).requests) {
      const bool in_budget = request.watches
                                 ? watch_rounds_ < kWatchRounds
                                 : has_rounds && (!request.fresh_path ||
                                                  fresh_path_rounds_ < kFreshPathRounds + spare);
      if (in_budget) requests.push_back(request);
    }
  }
  // Endpoints that slowed each other in one light round should not meet again in the next.
  const auto is_screened = [](const RetestRequest& request) {
    return request.need == RetestRequest::Need::kScreen && !request.fresh_path;
  };
  const auto others = std::stable_partition(requests.begin(), requests.end(), is_screened);
  std::minstd_rand random(pair_results_.rounds());
  for (auto count = others - requests.begin(); count > 1; --count)
    std::swap(requests[count - 1], requests[random() % count]);
  // Watching comes last, so that its load disturbs nothing.
  if (!std::ranges::all_of(requests, &RetestRequest::watches))
    std::erase_if(requests, [](const RetestRequest& request) { return request.watches; });
  return requests;
}

// Pairs that are known to be fine. Where several suspects are retested at once, pairs that
// congestion has slowed before are best, because they will show if it is back.
void PairSearch::add_reference_pairs(RoundBuilder& builder, size_t count,
                                     std::optional<int> hardware_class) const {
  const size_t wanted = builder.pairs().size() + count;
  const Diagnosis& slow = diagnosis(FaultMode::kSlow);
  std::set<int> suspects;
  for (const FaultMode mode : {FaultMode::kLossy, FaultMode::kSlow}) {
    for (const EndpointFault& fault : diagnosis(mode).endpoints) suspects.insert(fault.endpoint);
  }
  for (const RetestRequest& request : slow.requests) {
    if (request.watches && request.need == RetestRequest::Need::kIsolated)
      suspects.insert(request.endpoint);
  }
  const auto connect_info = [&](Pair pair) {
    if (builder.pairs().size() < wanted && !suspects.contains(pair.a) &&
        !suspects.contains(pair.b) &&
        (!hardware_class || pair_results_.endpoints()[pair.a].hardware_class == *hardware_class)) {
      builder.add(pair.a, pair.b);
    }
  };
  for (const PathFault& dip : slow.recovered) {
    if (builder.in_group(pair_results_.endpoints()[dip.pair.a].pairing_group) > 1)
      connect_info(dip.pair);
  }
  std::set<Pair> doubtful;
  for (const PathFault& fault : slow.paths) doubtful.insert(fault.pair);
  const std::vector<PairResult>& readings = pair_results().readings();
  // Best is a pair of the usual tier, on a rail that is otherwise idle.
  for (const int demands : {2, 1, 0}) {
    for (size_t i = 0; i < readings.size() && builder.pairs().size() < wanted; ++i) {
      const PairResult& reading =
          readings[(i + 37 * static_cast<size_t>(pair_results_.rounds())) % readings.size()];
      if (reading.is_reference || !pair_results_.timed(reading) || doubtful.contains(reading.pair))
        continue;
      const auto [out, in] = pair_results_.reference(reading).busbw;
      const double usual = pair_results_.established(reading.pair.a).value_or(HealthyRate{}).busbw;
      if (usual <= 0 || (demands > 0 && std::min(out, in) > 1.02 * usual)) continue;
      if (demands > 1 &&
          builder.in_group(pair_results_.endpoints()[reading.pair.a].pairing_group) > 0)
        continue;
      if (pair_results_.ratio(reading) >= slow.thresholds.endpoint) connect_info(reading.pair);
    }
  }
}

std::vector<double> PairSearch::isolated_rates(int hardware_class) const {
  std::vector<double> rates;
  for (const PairResult& reading : pair_results_.readings()) {
    if (pair_results_.load(reading.round) == Load::kIsolated && pair_results_.timed(reading) &&
        pair_results_.endpoints()[reading.pair.a].hardware_class == hardware_class &&
        reading.is_reference) {
      rates.push_back(std::max((*reading.busbw)[0], (*reading.busbw)[1]));
    }
  }
  return rates;
}

std::optional<PairRound> PairSearch::follow_up() {
  const std::vector<RetestRequest> requests = soft_requests();
  const std::vector<bool> out = unusable();
  std::set<Pair> avoided = settings_.avoided;
  for (const PathFault& fault : diagnosis(FaultMode::kUnreachable).paths)
    avoided.insert(fault.pair);
  const auto pairing_group_of = [&](const RetestRequest& request) {
    return pair_results_.endpoints()[request.endpoint].pairing_group;
  };
  std::map<int, size_t> requested;
  for (const RetestRequest& request : requests) ++requested[pairing_group_of(request)];
  const auto crowds = [&](RetestRequest::Need need) {
    return std::any_of(requests.begin(), requests.end(), [&](const RetestRequest& request) {
      return request.need == need &&
             requested[pairing_group_of(request)] > isolated_pairs(pairing_group_of(request));
    });
  };

  // What needs no isolation goes first, and all at once, unless it fits into an isolated round
  // anyway.
  for (const RetestRequest::Need need :
       {RetestRequest::Need::kAnyLoad, RetestRequest::Need::kScreen,
        RetestRequest::Need::kIsolated}) {
    const bool isolated = need == RetestRequest::Need::kIsolated;
    if (!isolated && !crowds(need)) continue;
    RoundBuilder builder(pair_results_, out, avoided);
    bool joins = false;
    bool only_fresh_paths = true;
    for (const RetestRequest& request : requests) {
      const int pairing_group = pairing_group_of(request);
      const size_t room = isolated ? isolated_pairs(pairing_group)
                          : need == RetestRequest::Need::kAnyLoad
                              ? requests.size()
                              : pairing_groups_.at(pairing_group).size() / kScreenDivisor;
      if ((!isolated && request.need != need) || builder.in_group(pairing_group) >= room) continue;
      if (!builder.add(request.endpoint, request.partners)) continue;
      joins |= request.joins;
      only_fresh_paths &= request.fresh_path;
    }
    const size_t added = builder.pairs().size();
    const bool light =
        std::all_of(pairing_groups_.begin(), pairing_groups_.end(), [&](const auto& pairing_group) {
          return builder.in_group(pairing_group.first) <= isolated_pairs(pairing_group.first);
        });
    if (added == 0 || (need == RetestRequest::Need::kScreen && light)) continue;
    ++follow_up_rounds_;
    watch_rounds_ += requests.front().watches ? 1 : 0;
    join_rounds_ += joins ? 1 : 0;
    fresh_path_rounds_ += only_fresh_paths ? 1 : 0;
    if (light)
      add_reference_pairs(builder, added > 2 * pairing_groups_.size() ? 3 : 1, std::nullopt);
    return PairRound{light ? Load::kIsolated : Load::kBusy, builder.pairs(),
                     builder.pairs().size() - added};
  }

  for (const int hardware_class : checked_classes_) {
    if (isolated_rates(hardware_class).size() >= 2 || isolation_checks_ >= kFollowUpRounds)
      continue;
    RoundBuilder builder(pair_results_, out, avoided);
    add_reference_pairs(builder, 1, hardware_class);
    if (builder.pairs().empty()) continue;
    ++isolation_checks_;
    return PairRound{Load::kIsolated, builder.pairs(), 1};
  }
  return std::nullopt;
}

std::optional<PairRound> PairSearch::replay() {
  const Diagnosis& slow = diagnosis(FaultMode::kSlow);
  if (replayed_ || slow.recovered.empty()) return std::nullopt;
  std::set<Pair> dips;
  for (const PathFault& dip : slow.recovered) dips.insert(dip.pair);
  for (const PathFault& fault : slow.paths) {
    if (fault.metrics.isolated_readings == 0) dips.insert(fault.pair);
  }
  std::map<int, std::set<Pair>> by_round;
  for (const PairResult& reading : pair_results().readings()) {
    if (pair_results_.load(reading.round) == Load::kSurvey && pair_results_.timed(reading) &&
        dips.contains(reading.pair) && pair_results_.ratio(reading) < slow.thresholds.tier) {
      by_round[reading.round].insert(reading.pair);
    }
  }
  const auto worst = std::max_element(
      by_round.begin(), by_round.end(),
      [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  if (worst == by_round.end() || worst->second.size() < 2) return std::nullopt;
  replayed_ = true;
  replay_dips_ = worst->second;
  RoundBuilder builder(pair_results_, unusable(), settings_.avoided);
  for (const PairResult& reading : pair_results_.readings()) {
    if (reading.round == worst->first && !reading.failed)
      builder.add(reading.pair.a, reading.pair.b);
  }
  if (builder.pairs().empty()) return std::nullopt;
  return PairRound{.load = Load::kBusy, .pairs = builder.pairs(), .replay = true};
}

void PairSearch::judge_replay(const std::vector<std::optional<PairResult>>& readings) {
  const double limit = diagnosis(FaultMode::kSlow).thresholds.tier;
  std::vector<double> ratios;
  for (const std::optional<PairResult>& reading : readings) {
    if (!reading || !pair_results_.timed(*reading) || !replay_dips_.contains(reading->pair))
      continue;
    const double ratio = slower_way(*reading) / pair_results().established(reading->pair.a)->busbw;
    if (ratio < limit) ratios.push_back(ratio);
  }
  if (ratios.size() < 2 || ratios.size() * 4 < replay_dips_.size() * 3) return;
  congestion_ = Congestion{static_cast<int>(ratios.size()), static_cast<int>(readings.size()),
                           upper_median(ratios)};
}

}  // namespace diag::locate
