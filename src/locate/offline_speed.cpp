#include "locate/offline_speed.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "locate/stages/stage.hpp"
#include "report/shape.hpp"

namespace diag::locate {
namespace {

constexpr double kRecordedBand = 0.85;  // of the best readings, within which a pair is healthy
constexpr size_t kFastPairsThatAgree = 3;

// Runs that can be compared: the same collective, ranks, type and reduction, and models of GPU.
using SeriesKey =
    std::tuple<std::string, size_t, std::string, std::string, std::string_view, std::string_view>;
using RatesBySize = std::map<uint64_t, std::vector<double>>;
using Series = std::map<Pair, RatesBySize>;

struct RecordedSeries {
  std::map<SeriesKey, Series> series;
  std::set<int> timed_nodes;
  bool has_other_tests = false;  // than those of two nodes
};

RecordedSeries record_of(const Report& report, const NodeNames& names) {
  constexpr int kUnnamed = -1;
  std::vector<int> node_of;
  std::vector<std::string_view> models(names.size());
  for (const Rank& rank : report.ranks) {
    const int node = node_of.emplace_back(rank.node.empty() ? kUnnamed : names.index(rank.node));
    if (node != kUnnamed && rank.device.model) models[node] = *rank.device.model;
  }
  RecordedSeries record;
  for (const Measurement& measurement : report.measurements) {
    std::set<int> nodes;
    for (const int rank : measurement.ranks) nodes.insert(node_of.at(rank));
    const bool is_pair = nodes.erase(kUnnamed) == 0 && nodes.size() == 2;
    record.timed_nodes.insert(nodes.begin(), nodes.end());
    record.has_other_tests |= !is_pair;
    if (!is_pair || !std::isfinite(measurement.busbw) || measurement.busbw <= 0) continue;
    const Pair pair{*nodes.begin(), *nodes.rbegin()};
    const auto [first, second] = std::minmax(models[pair.a], models[pair.b]);
    const SeriesKey key(measurement.collective, measurement.ranks.size(), measurement.type,
                        measurement.op, first, second);
    record.series[key][pair][measurement.bytes].push_back(measurement.busbw);
  }
  return record;
}

// A slow path falls further behind as the size grows, so each pair is judged at the largest size
// that it shares with half of the others, and by its best reading there.
std::vector<PairResult> largest_readings(const Series& series, std::set<Pair>& read_once) {
  RatesBySize by_size;
  for (const auto& [pair, sizes] : series) {
    for (const auto& [bytes, rates] : sizes)
      by_size[bytes].push_back(*std::max_element(rates.begin(), rates.end()));
  }
  std::map<uint64_t, double> healthy;
  for (const auto& [bytes, rates] : by_size) {
    if (rates.size() * 2 >= series.size()) healthy[bytes] = healthy_rate(rates, kRecordedBand);
  }
  std::vector<PairResult> readings;
  for (const auto& [pair, sizes] : series) {
    const auto size = std::find_if(sizes.rbegin(), sizes.rend(), [&](const auto& entry) {
      return healthy.contains(entry.first);
    });
    if (size == sizes.rend()) continue;
    const double scale = healthy.rbegin()->second / healthy.at(size->first);
    // Far from the top of the curve, a run that stopped early shows latency and noise.
    if (scale > 2) continue;
    const double rate = *std::max_element(size->second.begin(), size->second.end()) * scale;
    readings.push_back({.pair = pair, .busbw = std::array{rate, rate}});
    if (size->second.size() == 1) read_once.insert(pair);
  }
  return readings;
}

double recorded_rate(const PairResult& reading) { return reading.busbw->front(); }

// Only the survey has a say in the healthy rate.
PairResults graded(std::vector<PairResult> survey, std::vector<PairResult> others, size_t nodes) {
  PairResults pair_results(std::vector<Endpoint>(nodes), kRecordedBand);
  pair_results.add_round(Load::kSurvey, std::move(survey));
  if (!others.empty()) pair_results.add_round(Load::kBusy, std::move(others));
  pair_results.grade();
  return pair_results;
}

std::vector<Fault> faults_in(const PairResults& pair_results, FaultMode mode,
                             const std::string& probe, const NodeNames& names) {
  std::vector<bool> absent(names.size(), true);
  for (const PairResult& reading : pair_results.readings())
    absent[reading.pair.a] = absent[reading.pair.b] = false;
  // With no retest to tell a small loss from a tier, only what lies below every tier counts.
  Thresholds limits = kLinkThresholds;
  limits.path = limits.tier;
  limits.endpoint = kLinkThresholds.path;
  Diagnosis diagnosis =
      diagnose(pair_results, {.mode = mode, .thresholds = limits, .offline = true}, absent);

  std::vector<Fault> faults;
  std::set<int> blamed;
  for (const EndpointFault& endpoint : diagnosis.endpoints) {
    // Among mostly slow partners, a sound node is suspected until its fast ones are weighed.
    if (endpoint.partners.size() < 2 || endpoint.metrics.ratio >= limits.endpoint) continue;
    blamed.insert(endpoint.endpoint);
    Fault fault{.mode = mode,
                .scope = Scope::kNode,
                .severity = severity_of(endpoint.metrics, diagnosis.thresholds),
                .probe = probe,
                .metrics = endpoint.metrics,
                .suspects = {names(endpoint.endpoint)},
                .note = fmt::format("It is so with {} partners that are fine with others.",
                                    endpoint.partners.size())};
    faults.push_back(std::move(fault));
  }
  // An endpoint with too few partners to be singled out leaves its pairs as the explanation.
  std::set<Pair> listed;
  for (const EndpointFault& endpoint : diagnosis.endpoints) {
    for (const int index : pair_results.readings_of(endpoint.endpoint)) {
      const PairResult& reading = pair_results.readings()[index];
      if (blamed.contains(reading.pair.a) || blamed.contains(reading.pair.b)) continue;
      const double rate = reading.busbw ? reading.busbw->front() : 0;
      const double ratio = reading.failed ? 0 : reading.busbw ? pair_results.ratio(reading) : 1;
      if (ratio >= limits.path || !listed.insert(reading.pair).second) continue;
      diagnosis.paths.push_back({reading.pair, {true, Direction::kBoth, ratio, rate, 1, 1}});
    }
  }
  for (Fault& fault : fabric_faults(diagnosis, mode, probe, std::cref(names), nullptr, 1)) {
    faults.push_back(std::move(fault));
  }
  return faults;
}

// Pairs that agree with each other, and beside which the usual rate would fail.
struct FastPairs {
  std::vector<PairResult> readings;
  std::vector<PairResult> others;
  double busbw = 0;
  // Their nodes are fast with one another too. Otherwise it is the route that makes a pair fast.
  bool by_node = false;
};

FastPairs fast_pairs_among(const std::vector<PairResult>& readings, double usual_busbw) {
  std::vector<double> rates;
  for (const PairResult& reading : readings) {
    const double rate = recorded_rate(reading);
    if (rate * kLinkThresholds.fail > usual_busbw) rates.push_back(rate);
  }
  if (rates.empty()) return {};
  std::ranges::sort(rates, std::greater());
  // A fluke or two above them must not hide the several that agree.
  rates.erase(rates.begin(),
              rates.begin() + (rates.size() < kFastPairsThatAgree ? 0 : kFastPairsThatAgree - 1));
  FastPairs fast{.busbw = healthy_rate(rates, kRecordedBand)};
  std::set<int> nodes;
  for (const PairResult& reading : readings) {
    const double rate = recorded_rate(reading);
    const bool agrees = rate * kLinkThresholds.tier > usual_busbw &&
                        rate >= fast.busbw * kRecordedBand && rate * kRecordedBand <= fast.busbw;
    (agrees ? fast.readings : fast.others).push_back(reading);
    if (agrees) nodes.insert({reading.pair.a, reading.pair.b});
  }
  const size_t slow_among_them = std::ranges::count_if(fast.others, [&](const PairResult& other) {
    return nodes.contains(other.pair.a) && nodes.contains(other.pair.b) &&
           recorded_rate(other) < fast.busbw;
  });
  fast.by_node = slow_among_them < fast.readings.size();
  return fast;
}

// The majority is not the truth, and nothing can be retested. So several fast pairs set the healthy
// rate, and one or two leave it in doubt.
std::vector<Fault> slow_faults_in(const std::vector<PairResult>& readings, const std::string& probe,
                                  const NodeNames& names, std::vector<Gap>& gaps) {
  PairResults pair_results = graded(readings, {}, names.size());
  const double usual = pair_results.established(readings[0].pair.a)->busbw;
  FastPairs fast = fast_pairs_among(readings, usual);
  const bool several = fast.readings.size() >= kFastPairsThatAgree;
  if (several && fast.by_node) {
    return faults_in(graded(std::move(fast.readings), std::move(fast.others), names.size()),
                     FaultMode::kSlow, probe, names);
  }
  std::vector<Fault> faults = faults_in(pair_results, FaultMode::kSlow, probe, names);
  if (several) {
    const double ratio = usual / fast.busbw;
    faults.push_back(
        {// It may be how the fabric was built.
         .severity = ratio < kExpectedFailRatio ? Severity::kFail : Severity::kWarn,
         .probe = probe,
         .metrics = {true, Direction::kBoth, ratio, usual, static_cast<int>(fast.others.size())},
         .where = "between most pairs of nodes",
         .note = fmt::format("Only {} are fast, and their nodes are slow with other partners.",
                             count_of(fast.readings.size(), "pair"))});
  } else if (!fast.readings.empty()) {
    const Pair pair = fast.readings[0].pair;
    gaps.push_back(
        {.what = "the healthy rate of " + probe,
         .reason = fmt::format("{} and {} reach {:.3g} GB/s and most pairs {:.3g}, which "
                               "would fail beside them: test that pair again",
                               names(pair.a).node, names(pair.b).node, fast.busbw, usual),
         .verdict = Verdict::kIncomplete});
  }
  return faults;
}

// A node that is in every pair of a series is compared only with itself.
void add_judged(const std::vector<PairResult>& readings, std::set<int>& judged) {
  std::map<int, size_t> pairs_of;
  for (const PairResult& reading : readings) {
    for (const int node : {reading.pair.a, reading.pair.b}) ++pairs_of[node];
  }
  for (const auto& [node, pairs] : pairs_of) {
    if (pairs < readings.size()) judged.insert(node);
  }
}

void note_unjudged(const RecordedSeries& record, const std::set<int>& judged,
                   const NodeNames& names, std::vector<Gap>& gaps) {
  constexpr const char* kWhy =
      "it is judged only among several like pairs of nodes: use `compare` for other tests";
  if (judged.empty()) return gaps.push_back({"speed", kWhy});
  if (record.has_other_tests)
    gaps.push_back({"the speed of tests that are not of two nodes", kWhy});
  std::vector<std::string> alone;
  for (const int node : record.timed_nodes) {
    if (!judged.contains(node)) alone.push_back(names(node).node);
  }
  if (alone.empty()) return;
  gaps.push_back({.what = "the speed of " + join_some(alone, 4),
                  .reason = "not judged, since no peer with the same GPUs ran the same test",
                  .nodes = alone,
                  .verdict = Verdict::kWarn});
}

}  // namespace

RecordedSpeed judge_recorded_speed(const Report& report, const NodeNames& names) {
  const RecordedSeries record = record_of(report, names);
  RecordedSpeed speed;
  std::set<int> judged;
  for (const auto& [key, series] : record.series) {
    for (const auto& [pair, sizes] : series) speed.measured.insert(pair);
    std::set<Pair> read_once;
    const std::vector<PairResult> readings = largest_readings(series, read_once);
    if (readings.empty()) continue;
    add_judged(readings, judged);
    for (Fault& fault : slow_faults_in(readings, std::get<0>(key), names, speed.gaps)) {
      if (fault.scope == Scope::kPath && fault.severity == Severity::kFail) {
        const Pair pair{names.index(fault.suspects[0].node), names.index(fault.suspects[1].node)};
        if (read_once.contains(pair.sorted())) {
          fault.severity = Severity::kWarn;  // one reading may be a dip
          speed.unconfirmed.insert(pair.sorted());
        }
      }
      speed.faults.push_back(std::move(fault));
    }
  }
  if (!report.measurements.empty()) note_unjudged(record, judged, names, speed.gaps);
  return speed;
}

std::vector<Fault> faults_in_outcomes(std::vector<PairResult> outcomes, const NodeNames& names) {
  return faults_in(graded(std::move(outcomes), {}, names.size()), FaultMode::kUnreachable, "",
                   names);
}

}  // namespace diag::locate
