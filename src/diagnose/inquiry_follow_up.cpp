#include <algorithm>

#include "diagnose/inquiry.hpp"

// The rounds that decide whether something slow is a fault, congestion or chance.
namespace diag::locate {
namespace {

constexpr int kFollowUpRounds = 40;
// Congestion can slow thousands of pairs. The worst are retested, and speak for the rest.
constexpr int kFreshPathRounds = 6;
// A screening round has one pair for five ends, which a fabric oversubscribed 2.5:1 can carry.
constexpr size_t kScreenDivisor = 5;

double slower_way(const Reading& reading) {
  return std::min((*reading.busbw)[0], (*reading.busbw)[1]);
}

}  // namespace

size_t Inquiry::quiet_pairs(int pool) const {
  return std::max<size_t>(1, pools_.at(pool).size() / quiet_divisor_);
}

std::vector<Wish> Inquiry::soft_wishes() const {
  const int spare = settings_.all_pairs ? survey_rounds_ : 0;
  if (follow_up_rounds_ >= kFollowUpRounds + spare) return {};
  std::vector<Wish> wishes;
  for (const Symptom symptom : {Symptom::kSlow, Symptom::kLatency}) {
    for (const Wish& wish : explanation(symptom).wishes) {
      if (!wish.fresh_path || fresh_path_rounds_ < kFreshPathRounds + spare) wishes.push_back(wish);
    }
  }
  return wishes;
}

// Pairs that are known to be fine. Where several suspects are retested at once, pairs that
// congestion has slowed before are best, because they will show if it is back.
void Inquiry::seat_controls(Seating& seating, size_t count, std::optional<int> kind) const {
  const size_t wanted = seating.pairs().size() + count;
  const Explanation& slow = explanation(Symptom::kSlow);
  std::set<int> suspects;
  for (const EndFault& fault : slow.ends) suspects.insert(fault.end);
  const auto offer = [&](Pair pair) {
    if (seating.pairs().size() < wanted && !suspects.contains(pair.a) &&
        !suspects.contains(pair.b) && (!kind || ledger_.ends()[pair.a].kind == *kind)) {
      seating.seat(pair.a, pair.b);
    }
  };
  for (const PathFault& dip : slow.recovered) {
    if (seating.in_pool(ledger_.ends()[dip.pair.a].pool) > 1) offer(dip.pair);
  }
  std::set<Pair> doubtful;
  for (const PathFault& fault : slow.paths) doubtful.insert(fault.pair);
  const std::vector<Reading>& readings = ledger().readings();
  // Best is a pair of the usual tier, on a rail that is otherwise idle.
  for (const int demands : {2, 1, 0}) {
    for (size_t i = 0; i < readings.size() && seating.pairs().size() < wanted; ++i) {
      const Reading& reading =
          readings[(i + 37 * static_cast<size_t>(ledger_.rounds())) % readings.size()];
      if (reading.control || !ledger_.timed(reading) || doubtful.contains(reading.pair)) continue;
      const auto [out, in] = ledger_.reference(reading).busbw;
      const double usual = ledger_.established(reading.pair.a).value_or(Baseline{}).busbw;
      if (usual <= 0 || (demands > 0 && std::min(out, in) > 1.02 * usual)) continue;
      if (demands > 1 && seating.in_pool(ledger_.ends()[reading.pair.a].pool) > 0) continue;
      if (ledger_.share(reading) >= slow.thresholds.end) offer(reading.pair);
    }
  }
}

std::vector<double> Inquiry::quiet_rates(int kind) const {
  std::vector<double> rates;
  for (const Reading& reading : ledger_.readings()) {
    if (ledger_.load(reading.round) == Load::kQuiet && ledger_.timed(reading) &&
        ledger_.ends()[reading.pair.a].kind == kind && reading.control) {
      rates.push_back(std::max((*reading.busbw)[0], (*reading.busbw)[1]));
    }
  }
  return rates;
}

std::optional<Batch> Inquiry::follow_up() {
  const std::vector<Wish> wishes = soft_wishes();
  const std::vector<bool> out = unusable();
  std::set<Pair> avoided = settings_.avoided;
  for (const PathFault& fault : explanation(Symptom::kUnreachable).paths)
    avoided.insert(fault.pair);
  const auto pool_of = [&](const Wish& wish) { return ledger_.ends()[wish.end].pool; };
  std::map<int, size_t> wished;
  for (const Wish& wish : wishes) ++wished[pool_of(wish)];
  const auto crowds = [&](Wish::Need need) {
    return std::any_of(wishes.begin(), wishes.end(), [&](const Wish& wish) {
      return wish.need == need && wished[pool_of(wish)] > quiet_pairs(pool_of(wish));
    });
  };

  // What needs no quiet goes first, and all at once, unless it fits into a quiet round anyway.
  for (const Wish::Need need : {Wish::Need::kAnyLoad, Wish::Need::kScreen, Wish::Need::kQuiet}) {
    const bool quiet = need == Wish::Need::kQuiet;
    if (!quiet && !crowds(need)) continue;
    Seating seating(ledger_, out, avoided);
    bool joins = false;
    bool only_fresh_paths = true;
    for (const Wish& wish : wishes) {
      const int pool = pool_of(wish);
      const size_t room = quiet                          ? quiet_pairs(pool)
                          : need == Wish::Need::kAnyLoad ? wishes.size()
                                                         : pools_.at(pool).size() / kScreenDivisor;
      if ((!quiet && wish.need != need) || seating.in_pool(pool) >= room) continue;
      if (!seating.seat(wish.end, wish.partners)) continue;
      joins |= wish.joins;
      only_fresh_paths &= wish.fresh_path;
    }
    const size_t seated = seating.pairs().size();
    const bool light = std::all_of(pools_.begin(), pools_.end(), [&](const auto& pool) {
      return seating.in_pool(pool.first) <= quiet_pairs(pool.first);
    });
    if (seated == 0 || (need == Wish::Need::kScreen && light)) continue;
    ++follow_up_rounds_;
    join_rounds_ += joins ? 1 : 0;
    fresh_path_rounds_ += only_fresh_paths ? 1 : 0;
    if (light) seat_controls(seating, seated > 2 * pools_.size() ? 3 : 1, std::nullopt);
    return Batch{light ? Load::kQuiet : Load::kBusy, seating.pairs(),
                 seating.pairs().size() - seated};
  }

  for (const int kind : checked_kinds_) {
    if (quiet_rates(kind).size() >= 2 || follow_up_rounds_ >= 2 * kFollowUpRounds) continue;
    Seating seating(ledger_, out, avoided);
    seat_controls(seating, 1, kind);
    if (seating.pairs().empty()) continue;
    ++follow_up_rounds_;
    return Batch{Load::kQuiet, seating.pairs(), 1};
  }
  return std::nullopt;
}

std::optional<Batch> Inquiry::replay() {
  const Explanation& slow = explanation(Symptom::kSlow);
  if (replayed_ || slow.recovered.empty()) return std::nullopt;
  std::set<Pair> dips;
  for (const PathFault& dip : slow.recovered) dips.insert(dip.pair);
  for (const PathFault& fault : slow.paths) {
    if (fault.extent.quiet_readings == 0) dips.insert(fault.pair);
  }
  std::map<int, std::set<Pair>> by_round;
  for (const Reading& reading : ledger().readings()) {
    if (ledger_.load(reading.round) == Load::kSurvey && ledger_.timed(reading) &&
        dips.contains(reading.pair) && ledger_.share(reading) < slow.thresholds.tier) {
      by_round[reading.round].insert(reading.pair);
    }
  }
  const auto worst = std::max_element(
      by_round.begin(), by_round.end(),
      [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  if (worst == by_round.end() || worst->second.size() < 2) return std::nullopt;
  replayed_ = true;
  replay_dips_ = worst->second;
  Seating seating(ledger_, unusable(), settings_.avoided);
  for (const Reading& reading : ledger_.readings()) {
    if (reading.round == worst->first && !reading.failed)
      seating.seat(reading.pair.a, reading.pair.b);
  }
  if (seating.pairs().empty()) return std::nullopt;
  return Batch{.load = Load::kBusy, .pairs = seating.pairs(), .replay = true};
}

void Inquiry::judge_replay(const std::vector<std::optional<Reading>>& readings) {
  const double limit = explanation(Symptom::kSlow).thresholds.tier;
  std::vector<double> shares;
  for (const std::optional<Reading>& reading : readings) {
    if (!reading || !ledger_.timed(*reading) || !replay_dips_.contains(reading->pair)) continue;
    const double share = slower_way(*reading) / ledger().established(reading->pair.a)->busbw;
    if (share < limit) shares.push_back(share);
  }
  if (shares.size() < 2 || shares.size() * 4 < replay_dips_.size() * 3) return;
  congestion_ = Congestion{static_cast<int>(shares.size()), static_cast<int>(readings.size()),
                           upper_median(shares)};
}

}  // namespace diag::locate
