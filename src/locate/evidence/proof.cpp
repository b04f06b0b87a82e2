// To find no fault is not enough: in noisy readings, a failing loss must be ruled out.
#include <algorithm>
#include <cmath>
#include <set>

#include "locate/evidence/group_analysis.hpp"

namespace diag::locate {
namespace {

// A failing loss in the upper tier of a fabric reads as high as a healthy link in the lower.
bool is_fit_when_unloaded(const GroupAnalysis& analysis, int endpoint, int way, double unloaded) {
  constexpr size_t kPartners = 3;
  const double proving = std::max(analysis.policy.thresholds.path,
                                  proving_ratio(analysis.policy, analysis.pair_results.noise()));
  Samples passing;
  for (const Sample& sample : analysis.histories[endpoint].samples) {
    const double ratio = sample.reached[way] / unloaded;
    if (ratio >= proving) return true;
    if (ratio >= analysis.policy.thresholds.tier) passing.push_back(sample);
  }
  return distinct_peers(passing).size() >= std::min(kPartners, analysis.members.size() - 1);
}

bool is_shown_fit(const GroupAnalysis& analysis, int endpoint, int way) {
  const double noise = analysis.pair_results.noise();
  // In this much noise, the healthy rate itself may be that of slow links.
  if (noise > kTooNoisy) return false;
  const double unloaded = analysis.pair_results.unloaded_busbw(endpoint);
  if (unloaded > analysis.pair_results.established(endpoint)->busbw)
    return is_fit_when_unloaded(analysis, endpoint, way, unloaded);
  double log_sum = 0;
  int count = 0;
  for (const Sample& sample : analysis.histories[endpoint].samples) {
    if (sample.strict(way) >= proving_ratio(analysis.policy, noise)) return true;
    if (analysis.histories[sample.peer].suspect[1 - way]) continue;
    log_sum += std::log(sample.strict(way));
    ++count;
  }
  return count > 0 && log_sum / count - 2.5 * noise / std::sqrt(count) >=
                          std::log(analysis.policy.thresholds.fail);
}

}  // namespace

double proving_ratio(const Policy& policy, double noise) {
  return policy.thresholds.fail * std::exp(3.2 * noise);
}

bool needs_proof(const PairResults& pair_results, const Policy& policy) {
  if (!policy.proves_fit) return false;
  const double noise = pair_results.noise();
  return proving_ratio(policy, noise) > policy.thresholds.path ||
         std::ranges::any_of(pair_results.readings(), [&](const PairResult& reading) {
           const auto healthy = pair_results.established(reading.pair.a);
           return pair_results.load(reading.round) != Load::kSurvey && healthy &&
                  pair_results.unloaded_busbw(reading.pair.a) > healthy->busbw;
         });
}

void find_unproven(GroupAnalysis& analysis) {
  // The other suspects fail, or are reported as unconfirmed.
  std::set<int> only_warned;
  for (const EndpointFault& fault : analysis.diagnosis.endpoints) {
    if (fault.metrics.ratio >= analysis.thresholds.fail) only_warned.insert(fault.endpoint);
  }
  std::set<int> on_bad_paths;
  for (const PathFault& fault : analysis.diagnosis.paths) {
    if (!fault.ends_cleared &&
        (!fault.metrics.confirmed || fault.metrics.ratio < analysis.thresholds.fail))
      on_bad_paths.insert({fault.pair.a, fault.pair.b});
  }
  const bool whole_group_fails =
      std::ranges::any_of(analysis.diagnosis.pairing_groups, [&](const PairingGroupFault& fault) {
        return fault.pairing_group == analysis.pairing_group() &&
               fault.metrics.ratio < analysis.thresholds.fail;
      });
  for (const int endpoint : analysis.members) {
    const EndpointHistory& history = analysis.histories[endpoint];
    const bool is_open =
        history.suspected() && !analysis.trusted.empty() && !only_warned.contains(endpoint);
    if (history.samples.empty() || whole_group_fails || is_open ||
        on_bad_paths.contains(endpoint) ||
        (is_shown_fit(analysis, endpoint, kOut) && is_shown_fit(analysis, endpoint, kIn))) {
      continue;
    }
    analysis.diagnosis.unproven.push_back(endpoint);
    if (analysis.pair_results.noise() > kTooNoisy) continue;
    analysis.diagnosis.requests.push_back(
        {.endpoint = endpoint,
         .partners = analysis.candidates(
             endpoint, analysis.trusted.empty() ? analysis.members : analysis.trusted,
             history.samples),
         .need = analysis.pair_results.noise() > kNoisy ? RetestRequest::Need::kAnyLoad
                                                        : RetestRequest::Need::kScreen,
         .watches = true});
  }
}

}  // namespace diag::locate
