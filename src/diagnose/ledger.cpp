#include "diagnose/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/stats.hpp"

namespace diag::locate {
namespace {

// The tiers of the healthy H100 fabric that was studied lie up to this far apart.
constexpr double kTierRatio = 0.9;
// Rails may differ by this much, as when some GPUs are further from their NICs.
constexpr double kRailSpread = 0.07;
constexpr double kControlSlack = 0.01;
constexpr size_t kEnoughForNoise = 20;  // pairs

double order_statistic(std::vector<double>& values, double share) {
  const auto position = static_cast<size_t>(share * static_cast<double>(values.size()));
  const auto found = values.begin() + std::min(position, values.size() - 1);
  std::nth_element(values.begin(), found, values.end());
  return *found;
}

// Among a few readings the best tenth is just one, and if that one is a fluke it accuses everyone
// else. A collective's one rate is listed for both directions.
std::vector<double> without_lone_best(std::vector<double> rates) {
  if (rates.size() < 8) return rates;
  std::sort(rates.begin(), rates.end(), std::greater<>());
  const double seconded = rates[rates[0] == rates[1] ? 2 : 1];
  rates[0] = rates[1] = seconded;
  return rates;
}

}  // namespace

double upper_median(std::vector<double> values) { return order_statistic(values, 0.5); }

double healthy_rate(std::vector<double> values, double band) {
  const double lowest = band * order_statistic(values, 0.9);
  std::erase_if(values, [&](double value) { return value < lowest; });
  return upper_median(std::move(values));
}

Ledger::Ledger(std::vector<End> ends, double band)
    : ends_(std::move(ends)), band_(band), by_end_(ends_.size()) {}

void Ledger::add_round(Load load, std::vector<Reading> readings) {
  const size_t first = readings_.size();
  for (Reading& reading : readings) {
    reading.round = rounds();
    if (!reading.control) {
      by_end_[reading.pair.a].push_back(static_cast<int>(readings_.size()));
      by_end_[reading.pair.b].push_back(static_cast<int>(readings_.size()));
    }
    readings_.push_back(reading);
  }
  rounds_.push_back({.load = load, .first = first, .last = readings_.size()});
}

bool Ledger::timed(const Reading& reading) const {
  return reading.busbw && ends_[reading.pair.a].kind == ends_[reading.pair.b].kind;
}

bool Ledger::met(int a, int b) const {
  return std::any_of(by_end_[a].begin(), by_end_[a].end(), [&](int index) {
    return readings_[index].pair.a == b || readings_[index].pair.b == b;
  });
}

std::optional<Baseline> Ledger::established(int end) const {
  const auto kind = by_kind_.find(ends_[end].kind);
  if (kind == by_kind_.end()) return std::nullopt;
  Baseline baseline = kind->second;
  const auto factor = pool_factor_.find({ends_[end].pool, ends_[end].kind});
  if (factor != pool_factor_.end()) baseline.busbw *= factor->second;
  return baseline;
}

Reference Ledger::reference(const Reading& reading) const {
  const RoundRecord& round = rounds_[reading.round];
  const Baseline baseline = established(reading.pair.a).value_or(Baseline{});
  Reference reference{.latency_us = baseline.latency_us * round.latency_level};
  for (const int way : {0, 1}) {
    const auto level = round.level.find({kind_of(reading), way});
    reference.busbw[way] =
        baseline.busbw * (level == round.level.end() ? round.control_level[way] : level->second);
  }
  return reference;
}

double Ledger::share(const Reading& reading) const {
  const Reference due = reference(reading);
  return std::min((*reading.busbw)[0] / due.busbw[0], (*reading.busbw)[1] / due.busbw[1]);
}

bool Ledger::quiet(int round) const {
  return rounds_[round].load == Load::kQuiet && !rounds_[round].disturbed;
}

void Ledger::grade() {
  if (graded_rounds_ == rounds_.size()) return;
  const bool surveyed = std::any_of(rounds_.begin() + graded_rounds_, rounds_.end(),
                                    [](const auto& round) { return round.load == Load::kSurvey; });
  if (surveyed) {
    establish();
    graded_rounds_ = 0;
  }
  for (; graded_rounds_ < rounds_.size(); ++graded_rounds_)
    level_by_controls(rounds_[graded_rounds_]);
  estimate_noise();
}

void Ledger::establish() {
  const auto surveyed = [&](const Reading& reading) {
    return timed(reading) && load(reading.round) == Load::kSurvey;
  };
  std::map<int, std::vector<double>> rates;
  std::map<int, std::vector<double>> latencies;
  for (const Reading& reading : readings_) {
    if (!surveyed(reading)) continue;
    for (const double rate : *reading.busbw) rates[kind_of(reading)].push_back(rate);
    if (reading.latency_us) latencies[kind_of(reading)].push_back(*reading.latency_us);
  }
  for (auto& [kind, values] : rates) {
    by_kind_[kind].busbw = healthy_rate(without_lone_best(std::move(values)), band_);
  }
  for (auto& [kind, values] : latencies) by_kind_[kind].latency_us = upper_median(values);
  pool_factor_.clear();
  for (RoundRecord& round : rounds_) {
    if (round.load == Load::kSurvey) level_by_peers(round);
  }

  std::map<Pair, std::vector<double>> pool_shares;
  for (const Reading& reading : readings_) {
    if (!surveyed(reading)) continue;
    const Reference due = reference(reading);
    std::vector<double>& shares = pool_shares[{ends_[reading.pair.a].pool, kind_of(reading)}];
    for (const int way : {0, 1}) shares.push_back((*reading.busbw)[way] / due.busbw[way]);
  }
  for (auto& [key, shares] : pool_shares) {
    // With fewer than five pairs, one slow end would set its own pool's rate.
    if (shares.size() < 10) continue;
    const double factor = healthy_rate(std::move(shares), band_);
    if (factor < 1 && factor >= 1 - kRailSpread) pool_factor_[key] = factor;
  }
}

// The directions share one median and differ by a tilt. With a median each, a round that is half
// of one tier and half of another could have one in each tier.
void Ledger::level_by_peers(RoundRecord& round) {
  std::map<int, std::vector<double>> levels;
  std::map<int, std::vector<double>> tilts;
  std::map<int, size_t> totals;
  std::vector<double> latency_levels;
  for (size_t i = round.first; i < round.last; ++i) {
    const Reading& reading = readings_[i];
    if (!timed(reading)) continue;
    const Baseline baseline = *established(reading.pair.a);
    const auto [out, in] = *reading.busbw;
    ++totals[kind_of(reading)];
    if (std::min(out, in) >= band_ * baseline.busbw) {
      levels[kind_of(reading)].push_back(std::sqrt(out * in) / baseline.busbw);
      tilts[kind_of(reading)].push_back(std::sqrt(out / in));
    }
    if (reading.latency_us) latency_levels.push_back(*reading.latency_us / baseline.latency_us);
  }
  round.level.clear();
  for (auto& [kind, values] : levels) {
    // A few pairs cannot speak for a round: they may be the faulty ones.
    if (values.size() < 3 || values.size() * 4 < totals[kind]) continue;
    const double level = upper_median(std::move(values));
    const double tilt = median(tilts[kind]);
    round.level[{kind, 0}] = level * tilt;
    round.level[{kind, 1}] = level / tilt;
  }
  if (latency_levels.size() >= 3) round.latency_level = std::max(1.0, upper_median(latency_levels));
}

// The pair's own earlier rate, so that its tier does not colour the round. 0 if there is none.
double Ledger::usual_rate(const Reading& control) const {
  const double healthy = established(control.pair.a).value_or(Baseline{}).busbw;
  std::vector<double> rates;
  for (const int index : by_end_[control.pair.a]) {
    const Reading& earlier = readings_[index];
    if (earlier.round >= control.round || healthy <= 0) break;
    if (earlier.pair != control.pair || !timed(earlier)) continue;
    const Reference due = reference(earlier);
    const double share =
        std::midpoint((*earlier.busbw)[0] / due.busbw[0], (*earlier.busbw)[1] / due.busbw[1]);
    // A round that was fast in both directions was one of a faster tier.
    rates.push_back(share * std::max(healthy, std::min(due.busbw[0], due.busbw[1])));
  }
  return rates.empty() ? 0 : healthy_rate(std::move(rates), band_);
}

void Ledger::level_by_controls(RoundRecord& round) {
  std::array<std::vector<double>, 2> levels;
  for (size_t i = round.first; i < round.last; ++i) {
    const Reading& control = readings_[i];
    const double usual = control.control && timed(control) ? usual_rate(control) : 0;
    if (usual <= 0) continue;
    for (const int way : {0, 1}) levels[way].push_back((*control.busbw)[way] / usual);
    const double latency_us = established(control.pair.a)->latency_us;
    if (control.latency_us && latency_us > 0) {
      round.latency_level = std::max(round.latency_level, *control.latency_us / latency_us);
    }
  }
  if (levels[0].empty()) return;
  const std::array measured = {upper_median(levels[0]), upper_median(levels[1])};
  round.disturbed = std::min(measured[0], measured[1]) < band_ + 0.03;
  for (int way = 0; way < 2 && !round.disturbed; ++way) {
    // A control is as noisy as any reading, so a small difference is not passed on.
    const double level =
        std::clamp(1.0, measured[way] - kControlSlack, measured[way] + kControlSlack);
    // Well above 1, the whole survey was congested, and the control's tier is not known.
    round.control_level[way] = std::min(level, std::max(1 / kTierRatio, level * kTierRatio));
  }
}

// Faults repeat and mostly slow both directions, while noise does neither. Small differences are
// used, so that dips and one-way faults have no say.
void Ledger::estimate_noise() {
  std::vector<double> between_directions;
  std::vector<double> between_repeats;
  std::map<Pair, double> last;
  const bool few = ends_.size() < 2 * kEnoughForNoise;
  for (const Reading& reading : readings_) {
    if (!timed(reading)) continue;
    const auto [out, in] = *reading.busbw;
    const Reference due = reference(reading);
    // A control's reference was made from the control itself.
    if (due.busbw[0] <= 0 || (reading.control && quiet(reading.round))) continue;
    const double tilt = std::log(out / due.busbw[0]) - std::log(in / due.busbw[1]);
    // A collective has one rate, which stands for both directions.
    const bool one_rate = out == in;
    if (!one_rate && load(reading.round) == Load::kSurvey)
      between_directions.push_back(std::abs(tilt));
    if (!few || (one_rate && load(reading.round) == Load::kBusy)) continue;
    // The ratio of the two directions is free of whatever the whole round suffered.
    const double value = one_rate ? std::log(out) : tilt / std::numbers::sqrt2;
    const auto [earlier, first] = last.try_emplace(reading.pair, value);
    if (!first) between_repeats.push_back(std::abs(value - std::exchange(earlier->second, value)));
  }
  // Where the lower third and the middle of the differences of two normal readings lie.
  constexpr double kThirdInSigmas = 0.61;
  constexpr double kMiddleInSigmas = 0.95;

  // With fewer pairs, a one-way fault could be in most of them.
  noise_ = between_directions.size() < 9
               ? 0
               : order_statistic(between_directions, 0.33) / kThirdInSigmas;
  if (between_directions.size() < kEnoughForNoise && between_repeats.size() >= 3) {
    noise_ = std::max(noise_, order_statistic(between_repeats, 0.49) / kMiddleInSigmas);
  }
}

}  // namespace diag::locate
