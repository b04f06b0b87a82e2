#include "locate/evidence/group_analysis.hpp"

#include <algorithm>
#include <cmath>

namespace diag::locate {
namespace {

// The reading in the middle, of the isolated ones if there are any.
Sample typical_sample(const GroupAnalysis& analysis, Samples samples, int way) {
  std::sort(samples.begin(), samples.end(),
            [&](const Sample& a, const Sample& b) { return a.ratio[way] < b.ratio[way]; });
  // Where readings vary a lot, a run of low ones is likely enough, so a better one is taken.
  const auto middle = [&] {
    return samples[analysis.pair_results.noise() > 0.05 ? samples.size() * 3 / 4
                                                        : samples.size() / 2];
  };
  const Sample of_all = middle();
  std::erase_if(samples, [](const Sample& sample) { return !sample.isolated; });
  if (samples.empty()) return of_all;
  // Dips can slip past a reference pair. So where the isolated readings disagree on failing, all
  // have a vote.
  const auto fails = [&](const Sample& sample) {
    return sample.ratio[way] < analysis.thresholds.fail;
  };
  return fails(middle()) && !fails(samples.back()) && !fails(of_all) ? of_all : middle();
}

}  // namespace

std::vector<int> distinct_peers(const Samples& samples) {
  std::vector<int> peers;
  peers.reserve(samples.size());
  for (const Sample& sample : samples) peers.push_back(sample.peer);
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

std::vector<int> GroupAnalysis::candidates(int endpoint, std::span<const int> endpoints,
                                           const Samples& avoid) const {
  constexpr size_t kEnough = 8;
  const std::vector<int> avoided = distinct_peers(avoid);
  const size_t start =
      static_cast<size_t>(endpoint) * 7919 + static_cast<size_t>(pair_results.rounds()) * 104729;
  std::vector<int> fresh;
  std::vector<int> others;
  for (size_t i = 0; i < endpoints.size() && fresh.size() < kEnough; ++i) {
    const int partner = endpoints[(start + i) % endpoints.size()];
    if (partner == endpoint) continue;
    const bool known = std::binary_search(avoided.begin(), avoided.end(), partner);
    (known || pair_results.endpoints()[partner].implicated ? others : fresh).push_back(partner);
  }
  if (others.size() > kEnough) others.resize(kEnough);
  fresh.insert(fresh.end(), others.begin(), others.end());
  return fresh;
}

FaultMetrics GroupAnalysis::metrics_of(const std::array<Samples, 2>& bad, int confirmations) const {
  FaultMetrics metrics;
  if (bad[kOut].empty() != bad[kIn].empty()) {
    metrics.direction = bad[kIn].empty() ? Direction::kSend : Direction::kReceive;
  }
  std::optional<int> decisive;
  for (const int way : {kOut, kIn}) {
    if (bad[way].empty()) continue;
    const Sample typical = typical_sample(*this, bad[way], way);
    if (decisive && typical.ratio[way] >= metrics.ratio) continue;
    decisive = way;
    metrics.ratio = typical.ratio[way];
    metrics.reached = typical.reached[way];
  }
  if (!decisive) return metrics;
  // A direction that is no lower than a tier has no part in a deep loss the other way.
  if (const int other = 1 - *decisive; !bad[other].empty()) {
    const double ratio = typical_sample(*this, bad[other], other).ratio[other];
    if (ratio >= thresholds.fail && metrics.ratio < thresholds.tier * ratio) {
      metrics.direction = *decisive == kOut ? Direction::kSend : Direction::kReceive;
    }
  }
  bool straddles = false;
  for (const Sample& sample : bad[*decisive]) {
    ++metrics.readings;
    if (!sample.isolated) continue;
    ++metrics.isolated_readings;
    straddles |= (sample.ratio[*decisive] < thresholds.fail) != (metrics.ratio < thresholds.fail);
  }
  if (policy.offline) {
    metrics.confirmed = true;
  } else if (hard()) {
    metrics.confirmed = metrics.readings >= confirmations;
  } else {
    const bool close = straddles || std::abs(metrics.ratio - thresholds.fail) < 0.02 ||
                       metrics.ratio > thresholds.path;
    metrics.confirmed =
        metrics.isolated_readings >= confirmations + extra_confirmations + (close ? 1 : 0);
  }
  return metrics;
}

FaultMetrics GroupAnalysis::metrics_below(const Samples& samples, double limit,
                                          int confirmations) const {
  std::array<Samples, 2> bad;
  for (const int way : {kOut, kIn}) {
    if (typical_sample(*this, samples, way).lenient(way) < limit) bad[way] = samples;
  }
  if (!bad[kOut].empty() || !bad[kIn].empty()) return metrics_of(bad, confirmations);
  // Bad each time, but now one way and now the other.
  Samples folded = samples;
  for (Sample& sample : folded) {
    const int way = sample.ratio[kOut] < sample.ratio[kIn] ? kOut : kIn;
    sample.ratio.fill(sample.ratio[way]);
    sample.reached.fill(sample.reached[way]);
    sample.level.fill(sample.level[way]);
  }
  return metrics_of({folded, folded}, 2 * confirmations);
}

}  // namespace diag::locate
