// To find no fault is not enough: in noisy readings, a failing loss must be ruled out.
#include <algorithm>
#include <cmath>
#include <set>

#include "locate/evidence/group_analysis.hpp"

namespace diag::locate {
namespace {

bool is_shown_fit(const GroupAnalysis& analysis, int endpoint, int way) {
  const double noise = analysis.pair_results.noise();
  const double unloaded = analysis.pair_results.unloaded_busbw(endpoint);
  const bool congested = unloaded > analysis.pair_results.established(endpoint)->busbw;
  // In this much noise, the healthy rate itself may be that of slow links.
  if (noise > kTooNoisy) return false;
  double log_sum = 0;
  int count = 0;
  for (const Sample& sample : analysis.histories[endpoint].samples) {
    const double ratio = congested ? sample.reached[way] / unloaded : sample.strict(way);
    if (ratio >= proving_ratio(analysis.policy, noise)) return true;
    if (analysis.histories[sample.peer].suspect[1 - way]) continue;
    log_sum += std::log(ratio);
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
           return reading.is_reference && healthy &&
                  pair_results.unloaded_busbw(reading.pair.a) > healthy->busbw;
         });
}

void find_unproven(GroupAnalysis& analysis) {
  // Others are still being retested, or have failed.
  std::set<int> only_warned;
  for (const EndpointFault& fault : analysis.diagnosis.endpoints) {
    if (fault.metrics.confirmed && fault.metrics.ratio >= analysis.thresholds.fail)
      only_warned.insert(fault.endpoint);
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
