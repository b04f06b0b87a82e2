#include <algorithm>
#include <numeric>
#include <set>

#include "locate/evidence/group_analysis.hpp"

// An endpoint is at fault if it is bad with several partners that are fine with others.
namespace diag::locate {
namespace {

// Where load slows pairs, most suspects are cleared sooner by a few light rounds than one by one.
constexpr size_t kScreenedReadings = 8;

template <class Predicate>
Samples samples_where(const Samples& samples, Predicate wanted) {
  Samples found;
  std::copy_if(samples.begin(), samples.end(), std::back_inserter(found), wanted);
  return found;
}

double typical_share(const GroupAnalysis& analysis, const Samples& samples, int way) {
  if (samples.empty()) return 1;
  std::array<Samples, 2> one_way;
  one_way[way] = samples;
  return analysis.metrics_of(one_way, 0).ratio;
}

// Whether the endpoint has never been seen to do well.
bool low_throughout(const GroupAnalysis& analysis, int endpoint, int way) {
  const Samples& samples = analysis.histories[endpoint].samples;
  const auto clears = [&](const Sample& sample) {
    return sample.ratio[way] >= analysis.thresholds.clear &&
           sample.strict(way) >= analysis.thresholds.endpoint;
  };
  const auto good = std::count_if(samples.begin(), samples.end(), clears);
  if (good == 0) {
    // A slow endpoint is about as slow with all. One that is nearly fine with some has slow paths.
    double best = 0;
    for (const Sample& sample : samples) best = std::max(best, sample.ratio[way]);
    const double typical = typical_share(analysis, samples, way);
    return typical < analysis.thresholds.endpoint &&
           (best < analysis.thresholds.tier || typical > 0.8 * best);
  }
  // A record cannot be retested, and a node that broke partway through it has some good runs.
  const auto bad = std::count_if(samples.begin(), samples.end(), [&](const Sample& sample) {
    return sample.ratio[way] < analysis.thresholds.tier;
  });
  return analysis.policy.offline && bad * 4 >= static_cast<int>(samples.size()) * 3;
}

Samples witnesses_of(const GroupAnalysis& analysis, int endpoint, int way) {
  const EndpointHistory& history = analysis.histories[endpoint];
  return samples_where(history.samples, [&](const Sample& sample) {
    return sample.round >= history.since[way] && !analysis.histories[sample.peer].suspect[1 - way];
  });
}

// A collective failed, and now so does a link to a partner that had no part in it.
bool corroborated(const GroupAnalysis& analysis, int endpoint, const Samples& bad) {
  const std::vector<Endpoint>& endpoints = analysis.pair_results.endpoints();
  return analysis.hard() && endpoints[endpoint].implicated &&
         std::any_of(bad.begin(), bad.end(),
                     [&](const Sample& sample) { return !endpoints[sample.peer].implicated; });
}

// The round from which an endpoint that was once fine has been bad. It must have gone bad with a
// partner that it was fine with, or bad paths would explain it as well.
std::optional<int> broke_in_round(const GroupAnalysis& analysis, int endpoint, int way) {
  std::set<int> fine_with;
  std::set<int> bad_paths;  // bad already while the endpoint was fine with others
  Samples bad;
  for (const Sample& sample : witnesses_of(analysis, endpoint, way)) {
    if (sample.lenient(way) < analysis.thresholds.tier) {
      if (!bad_paths.contains(sample.peer)) bad.push_back(sample);
    } else {
      for (const Sample& earlier : bad) bad_paths.insert(earlier.peer);
      bad_paths.erase(sample.peer);
      bad.clear();
      fine_with.insert(sample.peer);
    }
  }
  if (distinct_peers(bad).size() < 2 && !corroborated(analysis, endpoint, bad)) return std::nullopt;
  const bool turned = std::any_of(bad.begin(), bad.end(), [&](const Sample& sample) {
    return fine_with.contains(sample.peer);
  });
  const bool can_turn = std::any_of(fine_with.begin(), fine_with.end(), [&](int peer) {
    return !analysis.histories[peer].samples.empty() &&
           !analysis.pair_results.endpoints()[peer].implicated;
  });
  if (!turned && can_turn) return std::nullopt;
  return bad.front().round;
}

// Behind a boundary, only the group with which an endpoint does best shows what the endpoint itself
// can do. Sets `untried` to a group that it has yet to meet.
int home_group(const GroupAnalysis& analysis, const Samples& witnesses,
               std::optional<int>& untried) {
  std::vector<double> best(std::min<size_t>(analysis.groups.size(), 3), -1);
  for (const Sample& sample : witnesses) {
    const auto group = analysis.group_of.find(sample.peer);
    if (group == analysis.group_of.end() || group->second >= static_cast<int>(best.size()))
      continue;
    best[group->second] = std::max(best[group->second], sample.worst());
  }
  const auto [lowest, highest] = std::minmax_element(best.begin(), best.end());
  if (*lowest < 0 && !analysis.policy.offline) untried = static_cast<int>(lowest - best.begin());
  return static_cast<int>(highest - best.begin());
}

// Where the fabric has tiers, a loss read in the upper one looks smaller than it is. So its best
// reading is held to the upper tier, and its worst to the lower.
void hold_to_tiers(const GroupAnalysis& analysis, int endpoint, FaultMetrics& metrics) {
  const int way = metrics.direction == Direction::kReceive ? kIn : kOut;
  std::vector<double> healthy;
  for (const PathCase& path : analysis.paths) {
    for (const Sample& sample : path.samples) {
      if (sample.worst() >= analysis.thresholds.tier) healthy.push_back(sample.reached[way]);
    }
  }
  if (healthy.size() < 3) return;
  const double upper = order_statistic(healthy, 0.9);
  const double lower = order_statistic(healthy, 0.1);
  if (upper * analysis.thresholds.path < lower) return;
  double best = 0;
  double worst = upper;
  for (const Sample& sample : witnesses_of(analysis, endpoint, way)) {
    best = std::max(best, sample.reached[way]);
    worst = std::min(worst, sample.reached[way]);
  }
  const double ratio = std::max(best / upper, worst / lower);
  if (ratio < analysis.thresholds.fail) metrics.ratio = ratio;
}

// The partners with which a failing loss shows in isolation, unless it is absent with as many.
// Otherwise one bad path and one dip would do.
std::vector<int> agreeing_partners(const GroupAnalysis& analysis, const std::array<Samples, 2>& bad,
                                   const FaultMetrics& metrics) {
  const Thresholds& limits = analysis.thresholds;
  std::vector<int> most;
  for (const int way : {kOut, kIn}) {
    std::vector<int> agreeing = distinct_peers(samples_where(bad[way], [&](const Sample& sample) {
      return sample.isolated && sample.ratio[way] < std::midpoint(limits.fail, limits.tier);
    }));
    const Samples fine = samples_where(bad[way], [&](const Sample& sample) {
      return sample.ratio[way] > std::max(limits.tier, metrics.ratio / limits.fail);
    });
    if (agreeing.size() > std::max(most.size(), distinct_peers(fine).size()))
      most = std::move(agreeing);
  }
  return most;
}

// Two suspects that are alike may be a small group behind one bad link, and fine with each other.
void introduce_suspects(GroupAnalysis& analysis, std::vector<EndpointFault> faults) {
  std::erase_if(faults, [&](const EndpointFault& fault) {
    const Samples& samples = analysis.histories[fault.endpoint].samples;
    return !fault.metrics.confirmed || fault.metrics.ratio >= analysis.thresholds.tier ||
           std::any_of(samples.begin(), samples.end(), [&](const Sample& sample) {
             return analysis.histories[sample.peer].suspected();
           });
  });

  std::sort(faults.begin(), faults.end(),
            [](const auto& a, const auto& b) { return a.metrics.ratio < b.metrics.ratio; });
  for (size_t i = 0; i + 1 < faults.size(); ++i) {
    if (faults[i].metrics.ratio < 0.9 * faults[i + 1].metrics.ratio) continue;
    analysis.diagnosis.requests.push_back(
        {faults[i].endpoint, {faults[i + 1].endpoint}, RetestRequest::Need::kAnyLoad});
    ++i;
  }
}

}  // namespace

void find_suspects(GroupAnalysis& analysis) {
  const auto mark = [&](const std::vector<std::array<int, 3>>& changes, bool suspect) {
    for (const auto& [endpoint, way, since] : changes) {
      analysis.histories[endpoint].suspect[way] = suspect;
      analysis.histories[endpoint].since[way] = since;
    }
  };
  // Each step is decided for all endpoints before it is applied, so that their order has no say.
  const auto each_way = [&](auto decide) {
    std::vector<std::array<int, 3>> changes;
    for (const int endpoint : analysis.members) {
      for (const int way : {kOut, kIn}) {
        if (const std::optional<int> since = decide(endpoint, way))
          changes.push_back({endpoint, way, *since});
      }
    }
    return changes;
  };
  const auto from_the_start = [](bool so) { return so ? std::optional(0) : std::nullopt; };
  if (analysis.members.size() > 2) {
    mark(each_way([&](int endpoint, int way) {
           return from_the_start(low_throughout(analysis, endpoint, way));
         }),
         true);
    mark(each_way([&](int endpoint, int way) {
           if (!analysis.histories[endpoint].suspect[way]) return from_the_start(false);
           const Samples witnesses = witnesses_of(analysis, endpoint, way);
           const Samples& all = analysis.histories[endpoint].samples;
           const bool fine_with_a_suspect = std::any_of(all.begin(), all.end(), [&](const auto& s) {
             return s.lenient(way) >= analysis.thresholds.clear &&
                    analysis.histories[s.peer].suspect[1 - way];
           });
           return from_the_start(fine_with_a_suspect ||
                                 (!witnesses.empty() && typical_share(analysis, witnesses, way) >=
                                                            analysis.thresholds.endpoint));
         }),
         false);
    mark(each_way([&](int endpoint, int way) {
           const bool open = !analysis.policy.offline && !analysis.histories[endpoint].suspect[way];
           return open ? broke_in_round(analysis, endpoint, way) : std::nullopt;
         }),
         true);
  }
  // So few pairs set no level for their round, and a common dip would leave no endpoint to trust.
  const auto suspected = [&](int endpoint) { return analysis.histories[endpoint].suspected(); };
  const bool none_trusted =
      analysis.members.size() <= 4 &&
      std::all_of(analysis.members.begin(), analysis.members.end(), suspected);
  for (const int endpoint : analysis.members) {
    EndpointHistory& history = analysis.histories[endpoint];
    if (none_trusted && !analysis.hard() &&
        std::any_of(history.samples.begin(), history.samples.end(), [&](const Sample& sample) {
          return sample.worst() >= analysis.thresholds.path;
        }))
      history.suspect = {};
    if (!history.suspected() && !history.samples.empty()) analysis.trusted.push_back(endpoint);
  }
}

void judge_endpoints(GroupAnalysis& analysis, bool settled) {
  // Where paths fail too, two failures may be two of those.
  const auto failed_twice = [](const PathCase& path) { return path.bad.size() > 1; };
  const size_t partners_needed =
      analysis.hard() && std::any_of(analysis.paths.begin(), analysis.paths.end(), failed_twice)
          ? 3
          : 2;
  std::vector<EndpointFault> faults;
  for (const int endpoint : analysis.members) {
    const EndpointHistory& history = analysis.histories[endpoint];
    if (!history.suspected()) continue;
    std::array<Samples, 2> bad;
    Samples all;
    for (const int way : {kOut, kIn}) {
      if (history.suspect[way]) bad[way] = witnesses_of(analysis, endpoint, way);
      all.insert(all.end(), bad[way].begin(), bad[way].end());
    }
    EndpointFault fault{.endpoint = endpoint, .partners = distinct_peers(all)};
    std::span<const int> partners = analysis.trusted;
    std::optional<int> untried;
    if (!analysis.groups.empty()) {
      const int home = home_group(analysis, all, untried);
      partners = analysis.groups[untried.value_or(home)];
      for (Samples& samples : bad) {
        if (analysis.hard()) continue;
        std::erase_if(samples, [&](const Sample& sample) {
          const auto group = analysis.group_of.find(sample.peer);
          return group == analysis.group_of.end() || group->second != home;
        });
      }
    }
    fault.metrics = analysis.metrics_of(bad, analysis.hard() ? 1 : 2);
    if (fault.metrics.readings == 0) {
      fault.metrics = analysis.metrics_below(history.samples, analysis.thresholds.endpoint, 2);
      fault.metrics.confirmed = false;
    }
    const size_t enough = std::clamp<size_t>(partners.size(), 1, partners_needed);
    const bool fails_live = !analysis.hard() && !analysis.policy.offline &&
                            fault.metrics.ratio < analysis.thresholds.fail;
    const std::vector<int> agreeing =
        fails_live ? agreeing_partners(analysis, bad, fault.metrics) : fault.partners;
    const bool singled_out = agreeing.size() >= enough || corroborated(analysis, endpoint, all);
    fault.metrics.confirmed &= settled && singled_out && !untried;
    if (analysis.policy.proves_fit && fault.metrics.confirmed &&
        fault.metrics.ratio >= analysis.thresholds.fail &&
        fault.metrics.ratio < analysis.thresholds.path) {
      hold_to_tiers(analysis, endpoint, fault.metrics);
    }
    if (!fault.metrics.confirmed && settled) {
      RetestRequest request{endpoint, analysis.candidates(endpoint, partners, all)};
      std::stable_partition(request.partners.begin(), request.partners.end(), [&](int partner) {
        return !std::ranges::binary_search(agreeing, partner);
      });
      if (analysis.hard() || untried) {
        request.need = RetestRequest::Need::kAnyLoad;
      } else if (fault.metrics.isolated_readings == 0 &&
                 (fault.partners.empty() || (analysis.pair_results.needs_solitude() &&
                                             history.samples.size() < kScreenedReadings))) {
        request.need = RetestRequest::Need::kScreen;
      }
      analysis.diagnosis.requests.push_back(std::move(request));
    }
    faults.push_back(std::move(fault));
  }
  // One fast pair does not show that its ends are fast with others: they may share a machine.
  const auto is_confirmed = [](const EndpointFault& fault) { return fault.metrics.confirmed; };
  if (analysis.policy.proves_fit && analysis.trusted.size() == 2 && faults.size() > 2 &&
      std::ranges::all_of(faults, is_confirmed)) {
    const auto is_mild = [&](const EndpointFault& fault) {
      return fault.metrics.ratio >= analysis.thresholds.fail;
    };
    const auto mild = static_cast<size_t>(std::ranges::count_if(faults, is_mild));
    if (mild == 0 || mild == faults.size()) {
      return analysis.diagnosis.pairing_groups.push_back(
          {analysis.pairing_group(), analysis.members, faults.front().metrics, true});
    }
    // Those are a lower tier, and show that the failing ones are not.
    std::erase_if(faults, is_mild);
  }
  analysis.diagnosis.endpoints.insert(analysis.diagnosis.endpoints.end(), faults.begin(),
                                      faults.end());
  const FaultMode mode = analysis.policy.mode;
  if (settled && analysis.policy.paths &&
      (mode == FaultMode::kSlow || mode == FaultMode::kUnreachable)) {
    introduce_suspects(analysis, std::move(faults));
  }
}

}  // namespace diag::locate
