#include <algorithm>
#include <cmath>
#include <set>

#include "diagnose/casebook.hpp"

namespace diag::locate {
namespace {

Thresholds widened(Thresholds limits, double noise) {
  const auto lower = [&](double& limit, double sigmas) {
    limit = std::min(limit, std::exp(-sigmas * noise));
  };
  lower(limits.clear, 1.25);
  lower(limits.end, 2.5);
  lower(limits.path, 4);
  lower(limits.tier, 4);
  lower(limits.fail, 4.5);
  return limits;
}

// From pair.a, or nothing if the reading is silent about the symptom.
std::optional<Sight> sight_of(const Ledger& ledger, const Reading& reading, const Policy& policy) {
  Sight sight{.peer = reading.pair.b,
              .round = reading.round,
              .quiet = policy.recorded || ledger.quiet(reading.round)};
  if (policy.symptom == Symptom::kUnreachable) {
    sight.share.fill(reading.failed ? 0 : 1);
    return sight;
  }
  if (reading.failed) return std::nullopt;
  if (policy.symptom == Symptom::kCorruption) {
    sight.share.fill(reading.corrupt ? 0 : 1);
    return sight;
  }
  if (!ledger.timed(reading)) return std::nullopt;
  const Reference reference = ledger.reference(reading);
  if (policy.symptom == Symptom::kLatency) {
    if (!reading.latency_us || reference.latency_us <= 0) return std::nullopt;
    sight.reached.fill(*reading.latency_us);
    sight.share.fill(reference.latency_us / *reading.latency_us);
    return sight;
  }
  if (reference.busbw[kOut] <= 0) return std::nullopt;
  sight.reached = *reading.busbw;
  const double healthy = ledger.established(reading.pair.a)->busbw;
  for (const int way : {kOut, kIn}) {
    sight.share[way] = sight.reached[way] / reference.busbw[way];
    sight.level[way] = reference.busbw[way] / healthy;
  }
  return sight;
}

Sight from_the_peer(Sight sight, int end) {
  sight.peer = end;
  sight.turn_round();
  return sight;
}

// A fabric with tiers has many pairs that are a little slow both ways, between ends that are fast
// with others. Then a loss no deeper than the lower tier is no fault.
void allow_for_tiers(const std::vector<Standing>& standings, Thresholds& limits) {
  std::vector<bool> fast(standings.size());
  for (size_t end = 0; end < standings.size(); ++end) {
    const Sights& sights = standings[end].sights;
    fast[end] = std::any_of(sights.begin(), sights.end(),
                            [&](const Sight& sight) { return sight.worst() >= limits.clear; });
  }
  std::vector<double> lower_tier;
  std::set<Pair> low_pairs;
  size_t readings = 0;
  for (int end = 0; end < static_cast<int>(standings.size()); ++end) {
    for (const Sight& sight : standings[end].sights) {
      if (sight.peer < end || !fast[end] || !fast[sight.peer]) continue;
      ++readings;
      if (sight.worst() < limits.tier) continue;
      if (sight.worst() < limits.path) low_pairs.insert({end, sight.peer});
      const double best = std::max(sight.lenient(kOut), sight.lenient(kIn));
      if (best < limits.end) lower_tier.push_back(best);
    }
  }
  if (low_pairs.size() > 2) limits.path = limits.tier;
  if (lower_tier.size() >= 3 && lower_tier.size() * 8 >= readings) {
    limits.end *= upper_median(lower_tier);
    limits.path = std::min(limits.tier, limits.end);
  }
}

int confirmations_for_dips(const std::vector<Standing>& standings, double limit) {
  size_t readings = 0;
  size_t dips = 0;
  for (const Standing& standing : standings) {
    std::set<int> low;
    for (const Sight& sight : standing.sights) {
      ++readings;
      if (sight.worst() < limit) {
        low.insert(sight.peer);
      } else {
        dips += low.erase(sight.peer);
      }
    }
  }
  if (dips * 20 > readings) return 2;
  return dips * 200 > readings ? 1 : 0;
}

// Where the cluster as a whole misses the floor, that is one finding, made elsewhere.
void raise_to_floor(Casebook& book) {
  if (book.policy.floor_busbw <= 0) return;
  const auto healthy = book.ledger.established(book.members.front());
  if (!healthy || healthy->busbw < book.policy.floor_busbw) return;
  const double share = book.policy.floor_busbw / healthy->busbw;
  book.thresholds.end = std::max(book.thresholds.end, share);
  book.thresholds.clear = std::max(book.thresholds.clear, share);
  if (share < kLinkThresholds.end) book.thresholds.path = std::max(book.thresholds.path, share);
}

void explain_pool(Casebook& book) {
  raise_to_floor(book);
  find_suspects(book);
  if (book.trusted.empty() && book.members.size() > 2) return judge_whole_pool(book);
  collect_paths(book);
  const bool settled = !book.policy.paths || judge_groups(book);
  judge_ends(book, settled);
  if (book.policy.paths) judge_paths(book, settled);
}

}  // namespace

Explanation explain(const Ledger& ledger, const Policy& policy, const std::vector<bool>& left_out) {
  Explanation explanation{.thresholds = policy.thresholds};
  Thresholds& limits = explanation.thresholds;
  if (policy.symptom == Symptom::kSlow) limits = widened(limits, ledger.noise());
  const auto is_low = [&](const Reading& reading) {
    const auto sight = reading.control ? std::nullopt : sight_of(ledger, reading, policy);
    return sight && (std::min(sight->share[kOut], sight->share[kIn]) < limits.end ||
                     std::min(sight->reached[kOut], sight->reached[kIn]) < policy.floor_busbw);
  };
  if (std::none_of(ledger.readings().begin(), ledger.readings().end(), is_low)) return explanation;

  std::vector<Standing> standings(ledger.ends().size());
  for (const Reading& reading : ledger.readings()) {
    const auto sight = reading.control ? std::nullopt : sight_of(ledger, reading, policy);
    if (!sight) continue;
    const auto [a, b] = reading.pair;
    // A fine reading still speaks for the end that remains. A bad one is the other's doing.
    if ((left_out[a] || left_out[b]) && sight->worst() < limits.end) continue;
    if (!left_out[a]) standings[a].sights.push_back(*sight);
    if (!left_out[b]) standings[b].sights.push_back(from_the_peer(*sight, a));
  }
  if (policy.symptom == Symptom::kSlow) allow_for_tiers(standings, limits);
  // A handful of ends gives too few readings to tell how much they vary, until they are repeated.
  const bool unsteady = ledger.noise() > 0.03 || ledger.ends().size() < 12;
  const int extra = std::max(unsteady ? 2 : 0, confirmations_for_dips(standings, limits.tier));

  std::map<Pair, std::vector<int>> pools;
  for (int index = 0; index < static_cast<int>(standings.size()); ++index) {
    const End& end = ledger.ends()[index];
    if (!left_out[index])
      pools[{end.pool, is_hard(policy.symptom) ? 0 : end.kind}].push_back(index);
  }
  for (auto& [key, members] : pools) {
    Casebook book{ledger, policy, limits, extra, standings, std::move(members), explanation};
    explain_pool(book);
  }
  return explanation;
}

}  // namespace diag::locate
