// How much healthy readings vary. Faults repeat and mostly slow both directions, while noise does
// neither. Small differences are used, so that dips and one-way faults have no say.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "locate/evidence/pair_results.hpp"

namespace diag::locate {
namespace {

constexpr size_t kEnoughForNoise = 20;  // pairs
// Where the lower third and the middle of the differences of two normal readings lie.
constexpr double kThirdInSigmas = 0.61;
constexpr double kMiddleInSigmas = 0.95;
constexpr double kOneWayFaults = 5;

struct Repeat {
  Pair pair;
  double difference = 0;
};

// Retests repeat mostly one suspect's pairs, and its swings are not the run's noise.
std::vector<double> without_the_unsteadiest(const std::vector<Repeat>& repeats) {
  std::map<int, double> swings;
  for (const auto& [pair, difference] : repeats) {
    for (const int endpoint : {pair.a, pair.b}) swings[endpoint] += difference;
  }
  const auto worst = std::ranges::max_element(swings, {}, [](auto& entry) { return entry.second; });
  std::vector<double> all;
  std::vector<double> others;
  for (const auto& [pair, difference] : repeats) {
    all.push_back(difference);
    if (pair.a != worst->first && pair.b != worst->first) others.push_back(difference);
  }
  return others.size() >= 3 ? others : all;
}

}  // namespace

void PairResults::estimate_noise() {
  std::vector<double> between_directions;
  std::set<Pair> surveyed;
  std::vector<Repeat> repeats;
  std::map<Pair, double> last;
  const bool few = endpoints_.size() < 2 * kEnoughForNoise;
  for (const PairResult& reading : readings_) {
    if (!timed(reading)) continue;
    const auto [out, in] = *reading.busbw;
    const Reference due = reference(reading);
    if (due.busbw[0] <= 0) continue;
    // A collective has one rate, which stands for both directions.
    const bool one_rate = out == in;
    // A reference pair is its own reference.
    const double tilt =
        std::log(out / in) - (reading.is_reference ? 0 : std::log(due.busbw[0] / due.busbw[1]));
    if (!one_rate && load(reading.round) == Load::kSurvey) {
      between_directions.push_back(std::abs(tilt));
      if (surveyed.size() < kEnoughForNoise) surveyed.insert(reading.pair);
    }
    if (one_rate ? load(reading.round) == Load::kBusy : !few) continue;
    // The ratio of the two directions is free of whatever the whole round suffered.
    const double value = one_rate ? std::log(out) : tilt / std::numbers::sqrt2;
    const auto [earlier, first] = last.try_emplace(reading.pair, value);
    if (!first)
      repeats.push_back({reading.pair, std::abs(value - std::exchange(earlier->second, value))});
  }
  // With fewer pairs, a one-way fault could be in most of them.
  noise_ = surveyed.size() < 9 ? 0 : order_statistic(between_directions, 0.33) / kThirdInSigmas;
  noise_ = std::max(noise_, least_noise_);
  if (surveyed.size() >= kEnoughForNoise || repeats.size() < 3) return;
  std::vector<double> differences = without_the_unsteadiest(repeats);
  const double repeated = order_statistic(differences, 0.49) / kMiddleInSigmas;
  // So few may be small by chance, and too low a figure fails healthy links.
  const double with_margin = repeated * (1 + 1.5 / std::sqrt(differences.size()));
  // What differs so much between the directions, and repeats so well, is one-way faults.
  if (noise_ > kOneWayFaults * with_margin) noise_ = std::max(with_margin, least_noise_);
  if (differences.size() == repeats.size() && surveyed.size() >= 9) return;
  noise_ = std::max(noise_, surveyed.size() < 9 ? with_margin : repeated);
}

}  // namespace diag::locate
