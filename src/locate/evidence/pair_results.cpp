#include "locate/evidence/pair_results.hpp"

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

double order_statistic(std::vector<double>& values, double ratio) {
  const auto position = static_cast<size_t>(ratio * static_cast<double>(values.size()));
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

PairResults::PairResults(std::vector<Endpoint> endpoints, double band)
    : endpoints_(std::move(endpoints)), band_(band), by_endpoint_(endpoints_.size()) {}

void PairResults::add_round(Load load, std::vector<PairResult> readings) {
  const size_t first = readings_.size();
  for (PairResult& reading : readings) {
    reading.round = rounds();
    if (!reading.is_reference) {
      by_endpoint_[reading.pair.a].push_back(static_cast<int>(readings_.size()));
      by_endpoint_[reading.pair.b].push_back(static_cast<int>(readings_.size()));
    }
    readings_.push_back(reading);
  }
  rounds_.push_back({.load = load, .first = first, .last = readings_.size()});
}

bool PairResults::timed(const PairResult& reading) const {
  return reading.busbw &&
         endpoints_[reading.pair.a].hardware_class == endpoints_[reading.pair.b].hardware_class;
}

bool PairResults::met(int a, int b) const {
  return std::any_of(by_endpoint_[a].begin(), by_endpoint_[a].end(), [&](int index) {
    return readings_[index].pair.a == b || readings_[index].pair.b == b;
  });
}

std::optional<HealthyRate> PairResults::established(int endpoint) const {
  const auto hardware_class = by_class_.find(endpoints_[endpoint].hardware_class);
  if (hardware_class == by_class_.end()) return std::nullopt;
  HealthyRate baseline = hardware_class->second;
  const auto factor =
      group_factor_.find({endpoints_[endpoint].pairing_group, endpoints_[endpoint].hardware_class});
  if (factor != group_factor_.end()) baseline.busbw *= factor->second;
  return baseline;
}

Reference PairResults::reference(const PairResult& reading) const {
  const RoundRecord& round = rounds_[reading.round];
  const HealthyRate baseline = established(reading.pair.a).value_or(HealthyRate{});
  Reference reference{.latency_us = baseline.latency_us * round.latency_level};
  for (const int way : {0, 1}) {
    const auto level = round.level.find({class_of(reading), way});
    reference.busbw[way] =
        baseline.busbw * (level == round.level.end() ? round.reference_level[way] : level->second);
  }
  return reference;
}

double PairResults::ratio(const PairResult& reading) const {
  const Reference due = reference(reading);
  return std::min((*reading.busbw)[0] / due.busbw[0], (*reading.busbw)[1] / due.busbw[1]);
}

bool PairResults::isolated(int round) const {
  return rounds_[round].load == Load::kIsolated && !rounds_[round].disturbed;
}

void PairResults::grade() {
  if (graded_rounds_ == rounds_.size()) return;
  const bool surveyed = std::any_of(rounds_.begin() + graded_rounds_, rounds_.end(),
                                    [](const auto& round) { return round.load == Load::kSurvey; });
  if (surveyed) {
    establish();
    graded_rounds_ = 0;
  }
  for (; graded_rounds_ < rounds_.size(); ++graded_rounds_)
    level_by_references(rounds_[graded_rounds_]);
  estimate_noise();
}

void PairResults::establish() {
  const auto surveyed = [&](const PairResult& reading) {
    return timed(reading) && load(reading.round) == Load::kSurvey;
  };
  std::map<int, std::vector<double>> rates;
  std::map<int, std::vector<double>> latencies;
  for (const PairResult& reading : readings_) {
    if (!surveyed(reading)) continue;
    for (const double rate : *reading.busbw) rates[class_of(reading)].push_back(rate);
    if (reading.latency_us) latencies[class_of(reading)].push_back(*reading.latency_us);
  }
  for (auto& [hardware_class, values] : rates) {
    by_class_[hardware_class].busbw = healthy_rate(without_lone_best(std::move(values)), band_);
  }
  for (auto& [hardware_class, values] : latencies)
    by_class_[hardware_class].latency_us = upper_median(values);
  group_factor_.clear();
  for (RoundRecord& round : rounds_) {
    if (round.load == Load::kSurvey) level_by_peers(round);
  }

  std::map<Pair, std::vector<double>> group_ratios;
  for (const PairResult& reading : readings_) {
    if (!surveyed(reading)) continue;
    const Reference due = reference(reading);
    std::vector<double>& ratios =
        group_ratios[{endpoints_[reading.pair.a].pairing_group, class_of(reading)}];
    for (const int way : {0, 1}) ratios.push_back((*reading.busbw)[way] / due.busbw[way]);
  }
  for (auto& [key, ratios] : group_ratios) {
    // With fewer than five pairs, one slow endpoint would set its own pairing group's rate.
    if (ratios.size() < 10) continue;
    const double factor = healthy_rate(std::move(ratios), band_);
    if (factor < 1 && factor >= 1 - kRailSpread) group_factor_[key] = factor;
  }
}

// The directions share one median and differ by a tilt. With a median each, a round that is half
// of one tier and half of another could have one in each tier.
void PairResults::level_by_peers(RoundRecord& round) {
  std::map<int, std::vector<double>> levels;
  std::map<int, std::vector<double>> tilts;
  std::map<int, size_t> totals;
  std::vector<double> latency_levels;
  for (size_t i = round.first; i < round.last; ++i) {
    const PairResult& reading = readings_[i];
    if (!timed(reading)) continue;
    const HealthyRate baseline = *established(reading.pair.a);
    const auto [out, in] = *reading.busbw;
    ++totals[class_of(reading)];
    if (std::min(out, in) >= band_ * baseline.busbw) {
      levels[class_of(reading)].push_back(std::sqrt(out * in) / baseline.busbw);
      tilts[class_of(reading)].push_back(std::sqrt(out / in));
    }
    if (reading.latency_us) latency_levels.push_back(*reading.latency_us / baseline.latency_us);
  }
  round.level.clear();
  for (auto& [hardware_class, values] : levels) {
    // A few pairs cannot speak for a round: they may be the faulty ones.
    if (values.size() < 3 || values.size() * 4 < totals[hardware_class]) continue;
    const double level = upper_median(std::move(values));
    const double tilt = median(tilts[hardware_class]);
    round.level[{hardware_class, 0}] = level * tilt;
    round.level[{hardware_class, 1}] = level / tilt;
  }
  if (latency_levels.size() >= 3) round.latency_level = std::max(1.0, upper_median(latency_levels));
}

// The pair's own earlier rate, so that its tier does not colour the round. 0 if there is none.
double PairResults::usual_rate(const PairResult& is_reference) const {
  const double healthy = established(is_reference.pair.a).value_or(HealthyRate{}).busbw;
  std::vector<double> rates;
  for (const int index : by_endpoint_[is_reference.pair.a]) {
    const PairResult& earlier = readings_[index];
    if (earlier.round >= is_reference.round || healthy <= 0) break;
    if (earlier.pair != is_reference.pair || !timed(earlier)) continue;
    const Reference due = reference(earlier);
    const double ratio =
        std::midpoint((*earlier.busbw)[0] / due.busbw[0], (*earlier.busbw)[1] / due.busbw[1]);
    // A round that was fast in both directions was one of a faster tier.
    rates.push_back(ratio * std::max(healthy, std::min(due.busbw[0], due.busbw[1])));
  }
  return rates.empty() ? 0 : healthy_rate(std::move(rates), band_);
}

void PairResults::level_by_references(RoundRecord& round) {
  std::array<std::vector<double>, 2> levels;
  for (size_t i = round.first; i < round.last; ++i) {
    const PairResult& is_reference = readings_[i];
    const double usual =
        is_reference.is_reference && timed(is_reference) ? usual_rate(is_reference) : 0;
    if (usual <= 0) continue;
    for (const int way : {0, 1}) levels[way].push_back((*is_reference.busbw)[way] / usual);
    const double latency_us = established(is_reference.pair.a)->latency_us;
    if (is_reference.latency_us && latency_us > 0) {
      round.latency_level = std::max(round.latency_level, *is_reference.latency_us / latency_us);
    }
  }
  if (levels[0].empty()) return;
  const std::array measured = {upper_median(levels[0]), upper_median(levels[1])};
  round.disturbed = std::min(measured[0], measured[1]) < band_ + 0.03;
  for (int way = 0; way < 2 && !round.disturbed; ++way) {
    // A reference pair is as noisy as any reading, so a small difference is not passed on.
    const double level =
        std::clamp(1.0, measured[way] - kControlSlack, measured[way] + kControlSlack);
    // Well above 1, the whole survey was congested, and the reference pair's tier is not known.
    round.reference_level[way] = std::min(level, std::max(1 / kTierRatio, level * kTierRatio));
  }
}

// Faults repeat and mostly slow both directions, while noise does neither. Small differences are
// used, so that dips and one-way faults have no say.
void PairResults::estimate_noise() {
  std::vector<double> between_directions;
  std::vector<double> between_repeats;
  std::map<Pair, double> last;
  const bool few = endpoints_.size() < 2 * kEnoughForNoise;
  for (const PairResult& reading : readings_) {
    if (!timed(reading)) continue;
    const auto [out, in] = *reading.busbw;
    const Reference due = reference(reading);
    // A reference pair is its own reference.
    if (due.busbw[0] <= 0 || (reading.is_reference && isolated(reading.round))) continue;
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
