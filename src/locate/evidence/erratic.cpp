// An endpoint is erratic if it is low now and then, with several partners, and far more often than
// the others are.
#include <algorithm>
#include <cmath>
#include <set>

#include "locate/evidence/group_analysis.hpp"

namespace diag::locate {
namespace {

constexpr size_t kLowPartners = 3;
constexpr size_t kRecoveries = 2;
constexpr int kIsolatedLows = 3;

// An endpoint's readings, but for those that a suspect partner or a steadily bad path explains.
struct SwingRecord {
  Samples samples;
  Samples lows;
  std::set<int> recovered_with;  // partners with which it was both low and fine
};

SwingRecord swing_record(const GroupAnalysis& analysis, int endpoint) {
  const auto is_low = [&](const Sample& sample) {
    return sample.worst() < analysis.thresholds.fail;
  };
  const EndpointHistory& history = analysis.histories[endpoint];
  std::set<int> fine_with;
  std::multiset<int> low_with;
  for (const Sample& sample : history.samples) {
    if (is_low(sample)) low_with.insert(sample.peer);
    if (sample.worst() >= analysis.thresholds.tier) fine_with.insert(sample.peer);
  }
  SwingRecord record;
  for (const Sample& sample : history.samples) {
    const bool steady = low_with.count(sample.peer) > 1 && !fine_with.contains(sample.peer);
    if (steady || (is_low(sample) && analysis.histories[sample.peer].suspected())) continue;
    record.samples.push_back(sample);
    if (!is_low(sample)) continue;
    record.lows.push_back(sample);
    if (fine_with.contains(sample.peer)) record.recovered_with.insert(sample.peer);
  }
  return record;
}

// Over the probes of every endpoint that is not a suspect, and those of the reference pairs.
Swings background_of(const std::vector<GroupAnalysis>& groups,
                     const std::vector<SwingRecord>& records) {
  Swings all;
  for (const GroupAnalysis& group : groups) {
    for (const int endpoint : group.trusted) {
      const auto is_first = [&](const Sample& sample) { return endpoint < sample.peer; };
      all.readings += std::ranges::count_if(records[endpoint].samples, is_first);
      all.low_readings += std::ranges::count_if(records[endpoint].lows, is_first);
    }
  }
  const PairResults& pair_results = groups.front().pair_results;
  for (const PairResult& reading : pair_results.readings()) {
    if (!reading.is_reference) continue;
    ++all.readings;
    all.low_readings += pair_results.disturbed(reading.round) ? 1 : 0;
  }
  return all;
}

Swings swings_of(const SwingRecord& record, bool is_in_background, const Swings& background) {
  Swings swings{static_cast<int>(record.lows.size()), static_cast<int>(record.samples.size()),
                background.low_readings, background.readings};
  if (is_in_background) {
    swings.other_low_readings = std::max(0, swings.other_low_readings - swings.low_readings);
    swings.other_readings = std::max(0, swings.other_readings - swings.readings);
  }
  for (const Sample& sample : record.lows)
    swings.lowest_ratio = std::min(swings.lowest_ratio, sample.worst());
  return swings;
}

// Whether "low half the time" explains its readings well enough to take more. The more dips there
// are elsewhere, the better it must.
bool is_worth_watching(const Swings& swings) {
  const double usual =
      std::clamp((swings.other_low_readings + 0.5) / (swings.other_readings + 1), 0.02, 0.5);
  const double likelihood_ratio =
      std::pow(0.5 / usual, swings.low_readings) *
      std::pow(0.5 / (1 - usual), swings.readings - swings.low_readings);
  return likelihood_ratio > 0.5 + 0.25 * swings.other_low_readings;
}

// Its ratio is that of a job that sends as much in each of these probes.
EndpointFault erratic_fault(int endpoint, const SwingRecord& record, const Swings& swings,
                            const GroupAnalysis& analysis) {
  double time = 0;
  std::array<int, 2> lows{};
  for (const Sample& sample : record.samples) time += 1 / std::min(1.0, sample.worst());
  for (const Sample& sample : record.lows) {
    for (const int way : {kOut, kIn}) lows[way] += sample.lenient(way) < analysis.thresholds.fail;
  }
  FaultMetrics metrics{
      .confirmed = true, .ratio = swings.readings / time, .readings = swings.readings};
  if (lows[kIn] == 0) metrics.direction = Direction::kSend;
  if (lows[kOut] == 0) metrics.direction = Direction::kReceive;
  metrics.reached = metrics.ratio * analysis.pair_results.established(endpoint)->busbw;
  metrics.isolated_readings = std::ranges::count(record.samples, true, &Sample::isolated);
  return {endpoint, metrics, distinct_peers(record.lows), swings};
}

}  // namespace

double Swings::chance() const {
  double bound = 1;
  for (int i = 0; i < low_readings; ++i) {
    bound *= static_cast<double>(readings - i) / (i + 1) * (low_readings + other_low_readings - i) /
             (readings + other_readings - i);
  }
  return bound;
}

std::vector<EndpointFault> find_erratic(std::vector<GroupAnalysis>& groups) {
  std::vector<EndpointFault> faults;
  if (groups.empty()) return faults;
  Diagnosis& diagnosis = groups.front().diagnosis;
  const std::vector<EndpointHistory>& histories = groups.front().histories;
  if (diagnosis.recovered.empty() && diagnosis.endpoints.empty()) return faults;
  std::vector<SwingRecord> records(histories.size());
  for (const GroupAnalysis& group : groups) {
    for (const int endpoint : group.members) records[endpoint] = swing_record(group, endpoint);
  }
  const Swings background = background_of(groups, records);

  for (const GroupAnalysis& group : groups) {
    // Behind a boundary, which partner it has decides a reading.
    if (!group.groups.empty() || group.trusted.size() < 2) continue;
    for (const int endpoint : group.members) {
      const SwingRecord& record = records[endpoint];
      if (record.recovered_with.empty()) continue;
      const bool suspected = histories[endpoint].suspected();
      const Swings swings = swings_of(record, !suspected, background);
      // A partner that is low with others too may be the one at fault.
      std::vector<int> witnesses = distinct_peers(record.lows);
      std::erase_if(witnesses, [&](int partner) {
        return std::ranges::any_of(records[partner].lows,
                                   [&](const Sample& sample) { return sample.peer != endpoint; });
      });
      if (witnesses.size() >= std::min(kLowPartners, group.members.size() - 1) &&
          record.recovered_with.size() >= kRecoveries &&
          std::ranges::count(record.lows, true, &Sample::isolated) >= kIsolatedLows &&
          swings.chance() * static_cast<double>(histories.size()) < kFalseAlarms) {
        faults.push_back(erratic_fault(endpoint, record, swings, group));
        continue;
      }
      const bool is_outdone = std::ranges::all_of(record.lows, [&](const Sample& sample) {
        return distinct_peers(records[sample.peer].lows).size() >
               distinct_peers(record.lows).size();
      });
      if (suspected || is_outdone || !is_worth_watching(swings)) continue;
      const bool again = distinct_peers(record.lows).size() > 1;
      if (again && std::ranges::any_of(record.lows, &Sample::isolated))
        diagnosis.unproven.push_back(endpoint);
      diagnosis.requests.push_back(
          {.endpoint = endpoint,
           .partners = group.candidates(endpoint, group.trusted, record.lows),
           .need = again ? RetestRequest::Need::kIsolated : RetestRequest::Need::kAnyLoad,
           .watches = true});
    }
  }

  // One that now stays low, and has come back before, is erratic too.
  for (EndpointFault& fault : diagnosis.endpoints) {
    const SwingRecord& record = records[fault.endpoint];
    if (!fault.metrics.confirmed || record.lows.empty()) continue;
    const bool came_back = std::ranges::any_of(record.samples, [&](const Sample& sample) {
      return sample.worst() >= diagnosis.thresholds.clear &&
             sample.round > record.lows.front().round;
    });
    if (came_back) fault.swings = swings_of(record, false, background);
  }
  return faults;
}

}  // namespace diag::locate
