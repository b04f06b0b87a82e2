#include "diagnose/casebook.hpp"

#include <algorithm>
#include <cmath>

namespace diag::locate {
namespace {

// The reading in the middle, of the quiet ones if there are any.
Sight typical_sight(const Casebook& book, Sights sights, int way) {
  std::sort(sights.begin(), sights.end(),
            [&](const Sight& a, const Sight& b) { return a.share[way] < b.share[way]; });
  // Where readings vary a lot, a run of low ones is likely enough, so a better one is taken.
  const auto middle = [&] {
    return sights[book.ledger.noise() > 0.05 ? sights.size() * 3 / 4 : sights.size() / 2];
  };
  const Sight of_all = middle();
  std::erase_if(sights, [](const Sight& sight) { return !sight.quiet; });
  if (sights.empty()) return of_all;
  // Dips can slip past a control. So where the quiet readings disagree on failing, all have a vote.
  const auto fails = [&](const Sight& sight) { return sight.share[way] < book.thresholds.fail; };
  return fails(middle()) && !fails(sights.back()) && !fails(of_all) ? of_all : middle();
}

}  // namespace

std::vector<int> distinct_peers(const Sights& sights) {
  std::vector<int> peers;
  peers.reserve(sights.size());
  for (const Sight& sight : sights) peers.push_back(sight.peer);
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

std::vector<int> Casebook::candidates(int end, std::span<const int> ends,
                                      const Sights& avoid) const {
  constexpr size_t kEnough = 8;
  const std::vector<int> avoided = distinct_peers(avoid);
  const size_t start =
      static_cast<size_t>(end) * 7919 + static_cast<size_t>(ledger.rounds()) * 104729;
  std::vector<int> fresh;
  std::vector<int> others;
  for (size_t i = 0; i < ends.size() && fresh.size() < kEnough; ++i) {
    const int partner = ends[(start + i) % ends.size()];
    if (partner == end) continue;
    const bool known = std::binary_search(avoided.begin(), avoided.end(), partner);
    (known || ledger.ends()[partner].implicated ? others : fresh).push_back(partner);
  }
  if (others.size() > kEnough) others.resize(kEnough);
  fresh.insert(fresh.end(), others.begin(), others.end());
  return fresh;
}

Extent Casebook::extent_of(const std::array<Sights, 2>& bad, int confirmations) const {
  Extent extent;
  if (bad[kOut].empty() != bad[kIn].empty()) {
    extent.direction = bad[kIn].empty() ? Direction::kSend : Direction::kReceive;
  }
  std::optional<int> decisive;
  for (const int way : {kOut, kIn}) {
    if (bad[way].empty()) continue;
    const Sight typical = typical_sight(*this, bad[way], way);
    if (decisive && typical.share[way] >= extent.share) continue;
    decisive = way;
    extent.share = typical.share[way];
    extent.reached = typical.reached[way];
  }
  if (!decisive) return extent;
  // A direction that is no lower than a tier has no part in a deep loss the other way.
  if (const int other = 1 - *decisive; !bad[other].empty()) {
    const double share = typical_sight(*this, bad[other], other).share[other];
    if (share >= thresholds.fail && extent.share < thresholds.tier * share) {
      extent.direction = *decisive == kOut ? Direction::kSend : Direction::kReceive;
    }
  }
  bool straddles = false;
  for (const Sight& sight : bad[*decisive]) {
    ++extent.readings;
    if (!sight.quiet) continue;
    ++extent.quiet_readings;
    straddles |= (sight.share[*decisive] < thresholds.fail) != (extent.share < thresholds.fail);
  }
  if (policy.recorded) {
    extent.confirmed = true;
  } else if (hard()) {
    extent.confirmed = extent.readings >= confirmations;
  } else {
    const bool close = straddles || std::abs(extent.share - thresholds.fail) < 0.02 ||
                       extent.share > thresholds.path;
    extent.confirmed =
        extent.quiet_readings >= confirmations + extra_confirmations + (close ? 1 : 0);
  }
  return extent;
}

Extent Casebook::extent_below(const Sights& sights, double limit, int confirmations) const {
  std::array<Sights, 2> bad;
  for (const int way : {kOut, kIn}) {
    if (typical_sight(*this, sights, way).lenient(way) < limit) bad[way] = sights;
  }
  if (!bad[kOut].empty() || !bad[kIn].empty()) return extent_of(bad, confirmations);
  // Bad each time, but now one way and now the other.
  Sights folded = sights;
  for (Sight& sight : folded) {
    const int way = sight.share[kOut] < sight.share[kIn] ? kOut : kIn;
    sight.share.fill(sight.share[way]);
    sight.reached.fill(sight.reached[way]);
    sight.level.fill(sight.level[way]);
  }
  return extent_of({folded, folded}, 2 * confirmations);
}

}  // namespace diag::locate
