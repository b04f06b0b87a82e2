#include "locate/search/pair_search.hpp"

#include <algorithm>
#include <utility>

#include "locate/search/pairing.hpp"

namespace diag::locate {
namespace {

// Each may cost a whole timeout. One dead endpoint takes one, and a cut trunk several.
constexpr int kFailureRounds = 12;
constexpr int kJoinRounds = 6;
constexpr int kFastPairRounds = 8;
constexpr int kAddedSurveyRounds = 6;
constexpr size_t kCongestedPairs = 3;
constexpr int kReadingsForNoise = 12;

// Lost packets explain a speed that swings. A link that is steadily slow may drop packets because
// it is, and is judged for its speed as well.
bool is_only_lossy(const PairResults& pair_results, const EndpointFault& fault) {
  return fault.metrics.confirmed && fault.metrics.ratio < kLossThresholds.fail &&
         std::ranges::any_of(pair_results.readings_of(fault.endpoint), [&](int index) {
           const PairResult& reading = pair_results.readings()[index];
           return pair_results.timed(reading) &&
                  pair_results.ratio(reading) >= kLinkThresholds.fail;
         });
}

}  // namespace

PairSearch::PairSearch(std::vector<Endpoint> endpoints, SearchSettings settings)
    : pair_results_(std::move(endpoints), settings.band, settings.least_noise),
      settings_(std::move(settings)),
      wanted_since_(pair_results_.endpoints().size()),
      fill_attempts_(pair_results_.endpoints().size()) {
  for (int endpoint = 0; endpoint < static_cast<int>(pair_results_.endpoints().size());
       ++endpoint) {
    if (pair_results_.endpoints()[endpoint].active)
      pairing_groups_[pair_results_.endpoints()[endpoint].pairing_group].push_back(endpoint);
  }
  if (settings_.congested) pair_results_.demand_solitude();
  survey_rounds_ = settings_.survey_rounds;
  for (const auto& [pairing_group, members] : pairing_groups_) {
    if (!settings_.all_pairs) break;
    survey_rounds_ =
        std::max(survey_rounds_, rounds_for_all_pairs(static_cast<int>(members.size())));
  }
}

void PairSearch::replace_policy(const Policy& policy) {
  for (Policy& known : settings_.policies) {
    if (known.mode == policy.mode) known = policy;
  }
}

const PairResults& PairSearch::pair_results() const {
  pair_results_.grade();
  return pair_results_;
}

const Diagnosis& PairSearch::diagnosis(FaultMode mode) const {
  if (const auto known = diagnoses_.find(mode); known != diagnoses_.end()) {
    return known->second;
  }
  std::vector<bool> left_out(pair_results_.endpoints().size());
  for (size_t endpoint = 0; endpoint < left_out.size(); ++endpoint)
    left_out[endpoint] = !pair_results_.endpoints()[endpoint].active;
  for (Policy policy : settings_.policies) {
    if (policy.mode == mode) {
      policy.may_join = join_rounds_ < kJoinRounds;
      return diagnoses_[mode] =
                 diagnose(is_hard(mode) ? pair_results_ : pair_results(), policy, left_out);
    }
    if (policy.mode > mode) break;
    const Diagnosis& earlier = diagnosis(policy.mode);
    for (const EndpointFault& fault : earlier.endpoints) {
      if (policy.mode == FaultMode::kLossy) {
        left_out[fault.endpoint] = left_out[fault.endpoint] || is_only_lossy(pair_results(), fault);
      } else if (fault.metrics.confirmed || !is_hard(policy.mode)) {
        left_out[fault.endpoint] = true;
      }
    }
    if (policy.mode == FaultMode::kLossy) continue;
    for (const PairingGroupFault& fault : earlier.pairing_groups) {
      for (const int endpoint : fault.endpoints)
        left_out[endpoint] = left_out[endpoint] || !fault.partly;
    }
  }
  return diagnoses_[mode];
}

// Endpoints that are gone, or that would only fail or corrupt again.
std::vector<bool> PairSearch::unusable() const {
  std::vector<bool> unusable(pair_results_.endpoints().size());
  for (size_t endpoint = 0; endpoint < unusable.size(); ++endpoint)
    unusable[endpoint] = !pair_results_.endpoints()[endpoint].active;
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kCorruption}) {
    for (const EndpointFault& fault : diagnosis(mode).endpoints) unusable[fault.endpoint] = true;
    for (const PairingGroupFault& fault : diagnosis(mode).pairing_groups) {
      for (const int endpoint : fault.endpoints) unusable[endpoint] = true;
    }
  }
  return unusable;
}

std::optional<PairRound> PairSearch::next() {
  if (auto pair_round = chase_failures()) return pair_round;
  if (auto pair_round = survey()) return pair_round;
  if (auto pair_round = fill_gaps()) return pair_round;
  if (needs_more_readings()) {
    ++added_survey_rounds_;
    ++survey_rounds_;
    std::optional<PairRound> pair_round = next();
    if (pair_round) pair_round->longer = pair_results().noise() > kNoisy;
    return pair_round;
  }
  if (auto pair_round = retest_fast_pair()) return pair_round;
  watch_for_congestion();
  std::optional<PairRound> pair_round = follow_up();
  if (pair_round) pair_round->longer = pair_results().noise() > kNoisy;
  return pair_round ? pair_round : replay();
}

// Sound endpoints that were slow together may be so again in a round of a few pairs.
void PairSearch::watch_for_congestion() {
  const Diagnosis& slow = diagnosis(FaultMode::kSlow);
  const auto untried = std::ranges::count_if(
      slow.paths, [](const PathFault& fault) { return fault.metrics.isolated_readings == 0; });
  if (pair_results_.needs_solitude() || slow.recovered.size() + untried < kCongestedPairs) return;
  pair_results_.demand_solitude();
  diagnoses_.clear();
}

// A small or noisy survey cannot tell a low reading from noise.
bool PairSearch::needs_more_readings() const {
  if (!settings_.proves_fit() || added_survey_rounds_ >= kAddedSurveyRounds) return false;
  if (pair_results().noise() > kNoisy) return true;
  const auto surveyed = std::ranges::count_if(pair_results_.readings(), [&](const auto& reading) {
    return pair_results_.timed(reading) && pair_results_.load(reading.round) == Load::kSurvey;
  });
  return surveyed < kReadingsForNoise && !diagnosis(FaultMode::kSlow).requests.empty();
}

std::optional<PairRound> PairSearch::retest_fast_pair() {
  if (!settings_.proves_fit() || fast_pair_rounds_ >= kFastPairRounds) return std::nullopt;
  const std::optional<Pair> pair = pair_results().unproven_fast_pair();
  RoundBuilder builder(pair_results_, unusable(), settings_.avoided);
  if (!pair || !builder.add(pair->a, pair->b)) return std::nullopt;
  ++fast_pair_rounds_;
  return PairRound{Load::kIsolated, builder.pairs(), 1};
}

std::optional<PairRound> PairSearch::chase_failures() {
  if (failure_rounds_ >= kFailureRounds + (settings_.all_pairs ? survey_rounds_ : 0)) return {};
  for (const FaultMode mode : {FaultMode::kUnreachable, FaultMode::kCorruption}) {
    RoundBuilder builder(pair_results_, std::vector<bool>(pair_results_.endpoints().size()),
                         settings_.avoided);
    // An endpoint that is itself in question is a poor partner.
    std::set<int> asking;
    const std::vector<RetestRequest>& requests = diagnosis(mode).requests;
    for (const RetestRequest& request : requests) asking.insert(request.endpoint);
    bool joins = false;
    for (RetestRequest request : requests) {
      std::stable_partition(request.partners.begin(), request.partners.end(),
                            [&](int partner) { return !asking.contains(partner); });
      joins |= builder.add(request.endpoint, request.partners) && request.joins;
    }
    if (builder.pairs().empty()) continue;
    ++failure_rounds_;
    join_rounds_ += joins ? 1 : 0;
    return PairRound{Load::kBusy, builder.pairs()};
  }
  return std::nullopt;
}

std::optional<PairRound> PairSearch::survey() {
  while (!surveyed()) {
    std::vector<Pair> planned = std::exchange(deferred_, {});
    const bool must_meet = settings_.all_pairs || !planned.empty();
    if (planned.empty()) {
      std::vector<const std::vector<int>*> pairing_groups;
      for (const auto& [pairing_group, members] : pairing_groups_)
        pairing_groups.push_back(&members);
      // Where pairing groups share ports, a different one goes first each time.
      for (size_t i = 0; i < pairing_groups.size(); ++i) {
        const std::vector<int>& members =
            *pairing_groups[(i + survey_round_) % pairing_groups.size()];
        const int count = static_cast<int>(members.size());
        const int round = survey_round_ + (settings_.seed > 0 && count > 4 ? 2 : 0);
        for (const Pair pair : settings_.all_pairs ? round_robin(count, survey_round_)
                                                   : near_and_far(count, round, settings_.seed)) {
          planned.push_back({members[pair.a], members[pair.b]});
        }
      }
      ++survey_round_;
    }
    const std::vector<bool> out = unusable();
    std::set<Pair> avoided = settings_.avoided;
    const Diagnosis& failures = diagnosis(FaultMode::kUnreachable);
    for (const PathFault& fault : failures.paths) avoided.insert(fault.pair);
    std::map<int, size_t> side;
    for (size_t i = 0; i < failures.boundaries.size(); ++i) {
      for (const int endpoint : failures.boundaries[i].sides[1]) side[endpoint] = i + 1;
    }
    RoundBuilder builder(pair_results_, out, avoided);
    for (const auto& [a, b] : planned) {
      if (out[a] || out[b] || avoided.contains({a, b}) || (!side.empty() && side[a] != side[b])) {
        continue;
      }
      if (!builder.add(a, b) && must_meet) deferred_.push_back({a, b});
    }
    if (!builder.pairs().empty()) return PairRound{Load::kSurvey, builder.pairs()};
  }
  return std::nullopt;
}

// Pairs the endpoints that the survey missed, through an odd count, a lost partner or a shared
// port.
std::optional<PairRound> PairSearch::fill_gaps() {
  const std::vector<bool> out = unusable();
  const std::vector<Endpoint>& endpoints = pair_results_.endpoints();
  const auto measured = [&](int endpoint) {
    const std::vector<int>& own = pair_results_.readings_of(endpoint);
    return std::any_of(own.begin(), own.end(), [&](int index) {
      const PairResult& reading = pair_results_.readings()[index];
      const bool planned =
          pair_results_.load(reading.round) == Load::kSurvey || wanted_since_[endpoint] > 0;
      return reading.round >= wanted_since_[endpoint] &&
             (reading.failed ||
              (pair_results_.timed(reading) && (planned || pair_results_.established(endpoint))));
    });
  };
  pair_results_.grade();
  RoundBuilder builder(pair_results_, out, settings_.avoided);
  for (const auto& [pairing_group, members] : pairing_groups_) {
    std::vector<int> waiting;
    std::vector<int> others;
    for (const int endpoint : members) {
      if (!out[endpoint])
        (measured(endpoint) || fill_attempts_[endpoint] >= 2 ? others : waiting)
            .push_back(endpoint);
    }
    for (const int endpoint : waiting) {
      if (!builder.is_free(endpoint)) continue;
      std::vector<int> partners;
      const auto connect_info = [&](const std::vector<int>& from, bool alike) {
        for (const int partner : from) {
          if (partners.size() < 32 && partner != endpoint && builder.is_free(partner) &&
              (endpoints[partner].hardware_class == endpoints[endpoint].hardware_class) == alike) {
            partners.push_back(partner);
          }
        }
      };
      // An endpoint that is revisited is best judged with a partner that it was fine with.
      for (const int index : pair_results_.readings_of(endpoint)) {
        const PairResult& reading = pair_results_.readings()[index];
        const int peer = reading.pair.a + reading.pair.b - endpoint;
        if (pair_results_.timed(reading) && !endpoints[peer].implicated) partners.push_back(peer);
      }
      connect_info(wanted_since_[endpoint] > 0 ? others : waiting, true);
      connect_info(wanted_since_[endpoint] > 0 ? waiting : others, true);
      if (pair_results_.readings_of(endpoint).empty()) {
        connect_info(others, false);
        connect_info(waiting, false);
      }
      if (builder.add(endpoint, partners)) ++fill_attempts_[endpoint];
    }
  }
  if (builder.pairs().empty()) return std::nullopt;
  return PairRound{Load::kSurvey, builder.pairs()};
}

void PairSearch::record(const PairRound& pair_round,
                        const std::vector<std::optional<PairResult>>& readings) {
  std::map<int, int> users;
  for (const auto& [a, b] : pair_round.pairs) {
    for (const int endpoint : {a, b}) {
      for (const int port : pair_results_.endpoints()[endpoint].ports) ++users[port];
    }
  }
  const auto shares_a_port = [&](int endpoint) {
    const std::vector<int>& ports = pair_results_.endpoints()[endpoint].ports;
    return std::any_of(ports.begin(), ports.end(), [&](int port) { return users[port] > 1; });
  };
  std::vector<PairResult> taken;
  for (size_t i = 0; i < readings.size(); ++i) {
    if (!readings[i]) continue;
    PairResult reading = *readings[i];
    const bool went_wrong = reading.failed || reading.corrupt;
    if (pair_round.replay && !went_wrong) continue;
    reading.is_reference = i + pair_round.reference_pairs >= readings.size() && !went_wrong;
    // Which ports are shared may be known only once the round has run.
    if (shares_a_port(reading.pair.a) || shares_a_port(reading.pair.b)) reading.busbw.reset();
    taken.push_back(reading);
  }
  if (pair_round.replay) judge_replay(readings);
  pair_results_.add_round(pair_round.load, std::move(taken));
  diagnoses_.clear();
  // Reference pairs that dip may be telling that even this many pairs congest a link.
  if (pair_round.load == Load::kIsolated && pair_results().disturbed(pair_results_.rounds() - 1) &&
      isolated_divisor_ < 1 << 16) {
    isolated_divisor_ *= 4;
  }
}

void PairSearch::drop(int endpoint) {
  if (std::exchange(pair_results_.endpoint(endpoint).active, false)) diagnoses_.clear();
}

void PairSearch::survey_pair(Pair pair) {
  const std::vector<Endpoint>& endpoints = pair_results_.endpoints();
  if (endpoints[pair.a].pairing_group == endpoints[pair.b].pairing_group)
    deferred_.push_back(pair.sorted());
}

void PairSearch::revisit(const std::vector<int>& endpoints, bool failed) {
  for (const int endpoint : endpoints) {
    pair_results_.endpoint(endpoint).implicated |= failed;
    wanted_since_[endpoint] = pair_results_.rounds();
    fill_attempts_[endpoint] = 0;
  }
  diagnoses_.clear();
}

}  // namespace diag::locate
