#include <algorithm>
#include <cmath>
#include <set>

#include "locate/evidence/group_analysis.hpp"

namespace diag::locate {
namespace {

Thresholds widened(Thresholds limits, double noise) {
  const auto lower = [&](double& limit, double sigmas) {
    limit = std::min(limit, std::exp(-sigmas * noise));
  };
  lower(limits.clear, 1.25);
  lower(limits.endpoint, 2.5);
  lower(limits.path, 4);
  lower(limits.tier, 4);
  lower(limits.fail, 4.5);
  return limits;
}

// From pair.a, or nothing if the reading is silent about the fault mode.
std::optional<Sample> sample_of(const PairResults& pair_results, const PairResult& reading,
                                const Policy& policy) {
  Sample sample{.peer = reading.pair.b,
                .round = reading.round,
                .isolated = policy.offline || pair_results.isolated(reading.round)};
  if (policy.mode == FaultMode::kUnreachable) {
    sample.ratio.fill(reading.failed ? 0 : 1);
    return sample;
  }
  if (reading.failed) return std::nullopt;
  if (policy.mode == FaultMode::kCorruption) {
    sample.ratio.fill(reading.corrupt ? 0 : 1);
    return sample;
  }
  if (!pair_results.timed(reading)) return std::nullopt;
  if (policy.mode == FaultMode::kLossy) {
    const auto healthy = pair_results.established(reading.pair.a);
    if (!reading.retransmitted || !healthy) return std::nullopt;
    const double usual = std::max(kUsualRetransmitted, healthy->retransmitted);
    sample.reached = *reading.retransmitted;
    for (const int way : {kOut, kIn})
      sample.ratio[way] = usual / std::max(usual, sample.reached[way]);
    return sample;
  }
  const Reference reference = pair_results.reference(reading);
  if (policy.mode == FaultMode::kLatency) {
    if (!reading.latency_us || reference.latency_us <= 0) return std::nullopt;
    sample.reached.fill(*reading.latency_us);
    sample.ratio.fill(reference.latency_us / *reading.latency_us);
    return sample;
  }
  if (reference.busbw[kOut] <= 0) return std::nullopt;
  sample.reached = *reading.busbw;
  const double healthy = pair_results.established(reading.pair.a)->busbw;
  for (const int way : {kOut, kIn}) {
    sample.ratio[way] = sample.reached[way] / reference.busbw[way];
    sample.level[way] = reference.busbw[way] / healthy;
  }
  return sample;
}

Sample from_the_peer(Sample sample, int endpoint) {
  sample.peer = endpoint;
  sample.turn_round();
  return sample;
}

// A fabric with tiers has many pairs that are a little slow both ways, between endpoints that are
// fast with others. Then a loss no deeper than the lower tier is no fault.
void allow_for_tiers(const std::vector<EndpointHistory>& histories, Thresholds& limits) {
  std::vector<bool> fast(histories.size());
  for (size_t endpoint = 0; endpoint < histories.size(); ++endpoint) {
    const Samples& samples = histories[endpoint].samples;
    fast[endpoint] = std::any_of(samples.begin(), samples.end(), [&](const Sample& sample) {
      return sample.worst() >= limits.clear;
    });
  }
  std::vector<double> lower_tier;
  std::set<Pair> low_pairs;
  size_t readings = 0;
  for (int endpoint = 0; endpoint < static_cast<int>(histories.size()); ++endpoint) {
    for (const Sample& sample : histories[endpoint].samples) {
      if (sample.peer < endpoint || !fast[endpoint] || !fast[sample.peer]) continue;
      ++readings;
      if (sample.worst() < limits.tier) continue;
      if (sample.worst() < limits.path) low_pairs.insert({endpoint, sample.peer});
      const double best = std::max(sample.lenient(kOut), sample.lenient(kIn));
      if (best < limits.endpoint) lower_tier.push_back(best);
    }
  }
  if (low_pairs.size() > 2) limits.path = limits.tier;
  if (lower_tier.size() >= 3 && lower_tier.size() * 8 >= readings) {
    limits.endpoint *= upper_median(lower_tier);
    limits.path = std::min(limits.tier, limits.endpoint);
  }
}

int confirmations_for_dips(const std::vector<EndpointHistory>& histories, double limit) {
  size_t readings = 0;
  size_t dips = 0;
  for (const EndpointHistory& history : histories) {
    std::set<int> low;
    for (const Sample& sample : history.samples) {
      ++readings;
      if (sample.worst() < limit) {
        low.insert(sample.peer);
      } else {
        dips += low.erase(sample.peer);
      }
    }
  }
  if (dips * 20 > readings) return 2;
  return dips * 200 > readings ? 1 : 0;
}

// Where the cluster as a whole misses the floor, that is one finding, made elsewhere.
void raise_to_floor(GroupAnalysis& analysis) {
  if (analysis.policy.floor_busbw <= 0) return;
  const auto healthy = analysis.pair_results.established(analysis.members.front());
  if (!healthy || healthy->busbw < analysis.policy.floor_busbw) return;
  const double ratio = analysis.policy.floor_busbw / healthy->busbw;
  analysis.thresholds.endpoint = std::max(analysis.thresholds.endpoint, ratio);
  analysis.thresholds.clear = std::max(analysis.thresholds.clear, ratio);
  if (ratio < kLinkThresholds.endpoint)
    analysis.thresholds.path = std::max(analysis.thresholds.path, ratio);
}

void diagnose_group(GroupAnalysis& analysis) {
  raise_to_floor(analysis);
  find_suspects(analysis);
  if (analysis.trusted.empty() && analysis.members.size() > 2) return judge_whole_group(analysis);
  collect_paths(analysis);
  const bool settled = !analysis.policy.paths || judge_groups(analysis);
  judge_endpoints(analysis, settled);
  if (analysis.policy.paths) judge_paths(analysis, settled);
}

// Adds to `erratic`, whose endpoints must then be left out.
Diagnosis diagnose_steady(const PairResults& pair_results, const Policy& policy,
                          const std::vector<bool>& left_out, std::vector<EndpointFault>& erratic) {
  Diagnosis diagnosis{.thresholds = policy.thresholds};
  Thresholds& limits = diagnosis.thresholds;
  if (policy.mode == FaultMode::kSlow) limits = widened(limits, pair_results.noise());
  // That pair may be of an upper tier, and noise comes on top of the lower one's shortfall.
  if (policy.mode == FaultMode::kSlow && pair_results.rests_on_a_fast_pair())
    limits.fail = std::min(limits.fail, limits.tier * std::exp(-3 * pair_results.noise()));
  const auto is_low = [&](const PairResult& reading) {
    const auto sample =
        reading.is_reference ? std::nullopt : sample_of(pair_results, reading, policy);
    return sample && (std::min(sample->ratio[kOut], sample->ratio[kIn]) < limits.endpoint ||
                      std::min(sample->reached[kOut], sample->reached[kIn]) < policy.floor_busbw);
  };
  if (std::ranges::none_of(pair_results.readings(), is_low) && !needs_proof(pair_results, policy))
    return diagnosis;

  std::vector<EndpointHistory> histories(pair_results.endpoints().size());
  for (const PairResult& reading : pair_results.readings()) {
    const auto sample =
        reading.is_reference ? std::nullopt : sample_of(pair_results, reading, policy);
    if (!sample) continue;
    const auto [a, b] = reading.pair;
    // A fine reading still speaks for the endpoint that remains. A bad one is the other's doing.
    if ((left_out[a] || left_out[b]) && sample->worst() < limits.endpoint) continue;
    if (!left_out[a]) histories[a].samples.push_back(*sample);
    if (!left_out[b]) histories[b].samples.push_back(from_the_peer(*sample, a));
  }
  if (policy.mode == FaultMode::kSlow) allow_for_tiers(histories, limits);
  // A handful of endpoints gives too few readings to tell how much they vary, until they are
  // repeated.
  const bool unsteady = pair_results.noise() > kNoisy || pair_results.endpoints().size() < 12;
  const int extra = std::max(unsteady ? 2 : 0, confirmations_for_dips(histories, limits.tier));

  std::map<Pair, std::vector<int>> pairing_groups;
  for (int index = 0; index < static_cast<int>(histories.size()); ++index) {
    const Endpoint& endpoint = pair_results.endpoints()[index];
    if (!left_out[index])
      pairing_groups[{endpoint.pairing_group, is_hard(policy.mode) ? 0 : endpoint.hardware_class}]
          .push_back(index);
  }
  std::vector<GroupAnalysis> groups;
  for (auto& [key, members] : pairing_groups) {
    groups.push_back(
        {pair_results, policy, limits, extra, histories, std::move(members), diagnosis});
    diagnose_group(groups.back());
  }
  if (!policy.proves_fit) return diagnosis;
  std::ranges::move(find_erratic(groups), std::back_inserter(erratic));
  for (GroupAnalysis& group : groups) find_unproven(group);
  return diagnosis;
}

}  // namespace

Diagnosis diagnose(const PairResults& pair_results, const Policy& policy,
                   std::vector<bool> left_out) {
  std::vector<EndpointFault> erratic;
  for (;;) {
    const size_t known = erratic.size();
    Diagnosis diagnosis = diagnose_steady(pair_results, policy, left_out, erratic);
    if (erratic.size() == known) {
      for (EndpointFault& fault : erratic) {
        if (fault.metrics.ratio >= diagnosis.thresholds.fail &&
            fault.metrics.ratio < proving_ratio(policy, pair_results.noise() / 3)) {
          diagnosis.unproven.push_back(fault.endpoint);
        }
        diagnosis.endpoints.push_back(std::move(fault));
      }
      return diagnosis;
    }
    for (const EndpointFault& fault : erratic) left_out[fault.endpoint] = true;
  }
}

}  // namespace diag::locate
