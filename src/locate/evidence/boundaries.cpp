#include <algorithm>
#include <deque>
#include <numeric>

#include "locate/evidence/group_analysis.hpp"

// Endpoints that are fine with each other are on one side of any boundary. So the groups are the
// connected parts of the graph of fine pairs, once every attempt to join two of them has failed.
namespace diag::locate {
namespace {

// How many different pairs must be bad between two groups before they are left apart.
constexpr size_t kPairsApart = 2;

struct Partition {
  std::vector<std::vector<int>> groups;  // largest first
  std::map<int, int> group_of;
  std::map<Pair, std::vector<const PathCase*>> between;  // bad pairs, by their two groups

  size_t bad_pairs(int a, int b) const {
    const auto found = between.find(Pair{a, b}.sorted());
    return found == between.end() ? 0 : found->second.size();
  }
};

Partition partition_of(const GroupAnalysis& analysis) {
  const auto is_fine = [&](const PathCase& path) {
    return path.bad.empty() || path.samples.back().worst() >= analysis.thresholds.tier;
  };
  std::map<int, int> parent;
  for (const int endpoint : analysis.trusted) parent[endpoint] = endpoint;
  const auto root = [&](int endpoint) {
    while (parent[endpoint] != endpoint) endpoint = parent[endpoint] = parent[parent[endpoint]];
    return endpoint;
  };
  for (const PathCase& path : analysis.paths) {
    if (!is_fine(path)) continue;
    const int joined = root(path.pair.a);
    parent[root(path.pair.b)] = joined;
  }
  std::map<int, std::vector<int>> by_root;
  for (const int endpoint : analysis.trusted) by_root[root(endpoint)].push_back(endpoint);
  Partition partition;
  for (auto& [key, endpoints] : by_root) partition.groups.push_back(std::move(endpoints));
  std::sort(partition.groups.begin(), partition.groups.end(), [](const auto& a, const auto& b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });
  for (size_t i = 0; i < partition.groups.size(); ++i) {
    for (const int endpoint : partition.groups[i])
      partition.group_of[endpoint] = static_cast<int>(i);
  }
  for (const PathCase& path : analysis.paths) {
    const Pair groups{partition.group_of[path.pair.a], partition.group_of[path.pair.b]};
    if (groups.a != groups.b) partition.between[groups.sorted()].push_back(&path);
  }
  return partition;
}

// Guesses each endpoint's side, suspects included: a bad pair has its endpoints on opposite sides.
std::map<int, int> guess_sides(const GroupAnalysis& analysis, const Partition& partition) {
  std::map<int, int> side;
  std::deque<int> queue;
  const auto place = [&](int endpoint, int value) {
    const auto group = partition.group_of.find(endpoint);
    const std::vector<int> alone = {endpoint};
    for (const int info :
         group == partition.group_of.end() ? alone : partition.groups[group->second]) {
      side[info] = value;
      queue.push_back(info);
    }
  };
  for (const std::vector<int>& group : partition.groups) {
    if (!side.contains(group.front())) place(group.front(), 0);
    while (!queue.empty()) {
      // A suspect may be bad with either side, so its word is taken last.
      auto next = std::find_if(queue.begin(), queue.end(), [&](int endpoint) {
        return !analysis.histories[endpoint].suspected();
      });
      if (next == queue.end()) next = queue.begin();
      const int endpoint = *next;
      queue.erase(next);
      const Samples& samples = analysis.histories[endpoint].samples;
      for (auto sample = samples.rbegin(); sample != samples.rend(); ++sample) {
        if (sample->worst() >= analysis.thresholds.tier || side.contains(sample->peer)) continue;
        place(sample->peer, 1 - side[endpoint]);
      }
    }
  }
  return side;
}

// Pairs that would, in one round, join all the groups that are guessed to be on the same side.
std::vector<RetestRequest> plan_joins(const GroupAnalysis& analysis, const Partition& partition) {
  struct Chain {
    int group;
    int side;
    std::deque<int> free;
  };
  const std::map<int, int> sides = guess_sides(analysis, partition);
  std::vector<RetestRequest> requests;
  const auto attach = [&](Chain& chain, std::vector<int> endpoints) {
    for (auto partner = chain.free.begin(); partner != chain.free.end(); ++partner) {
      const auto endpoint = std::find_if(endpoints.begin(), endpoints.end(), [&](int own) {
        return !analysis.pair_results.met(own, *partner);
      });
      if (endpoint == endpoints.end()) continue;
      requests.push_back({*endpoint, {*partner}, RetestRequest::Need::kAnyLoad, true});
      chain.free.erase(partner);
      endpoints.erase(endpoint);
      chain.free.insert(chain.free.end(), endpoints.begin(), endpoints.end());
      return true;
    }
    return false;
  };
  std::vector<Chain> chains;
  for (const bool same_side : {true, false}) {
    chains.clear();
    for (int group = 0; group < static_cast<int>(partition.groups.size()); ++group) {
      const std::vector<int>& endpoints = partition.groups[group];
      const int side = sides.at(endpoints.front());
      const bool attached = std::any_of(chains.begin(), chains.end(), [&](Chain& chain) {
        return (!same_side || chain.side == side) &&
               partition.bad_pairs(chain.group, group) < kPairsApart && attach(chain, endpoints);
      });
      if (!attached) chains.push_back({group, side, {endpoints.begin(), endpoints.end()}});
    }
    if (!requests.empty()) break;
  }
  if (requests.empty() || analysis.hard()) return requests;
  // An endpoint that has met only the other side so far looks like a suspect.
  for (const int endpoint : analysis.members) {
    const auto side = sides.find(endpoint);
    if (!analysis.histories[endpoint].suspected() || side == sides.end()) continue;
    for (Chain& chain : chains) {
      if (chain.side == side->second && attach(chain, {endpoint})) break;
    }
  }
  return requests;
}

// The bad readings of these pairs, seen from the given group.
Samples samples_from(const std::vector<const PathCase*>& paths, const Partition& partition,
                     int group) {
  Samples samples;
  for (const PathCase* path : paths) {
    for (Sample sample : path->bad) {
      if (partition.group_of.at(path->pair.a) != group) sample.turn_round();
      samples.push_back(sample);
    }
  }
  return samples;
}

// One pair at a time, since they would share the link that is in question.
void retest_one(GroupAnalysis& analysis, const std::vector<const PathCase*>& paths) {
  const auto rank = [](const PathCase* path) {
    return std::pair(path->bad.size(), path->bad.back().worst());
  };
  const PathCase* path = *std::min_element(
      paths.begin(), paths.end(), [&](const auto* a, const auto* b) { return rank(a) < rank(b); });
  analysis.diagnosis.requests.push_back(
      {path->pair.a, {path->pair.b}, RetestRequest::Need::kIsolated});
}

}  // namespace

bool judge_groups(GroupAnalysis& analysis) {
  const auto doubly_bad = [&](int endpoint) {
    const EndpointHistory& history = analysis.histories[endpoint];
    return history.suspected() && distinct_peers(history.samples).size() > 1;
  };
  const bool many_failures =
      analysis.hard() &&
      std::count_if(analysis.members.begin(), analysis.members.end(), doubly_bad) > 1;
  const auto is_bad = [](const PathCase& path) { return !path.bad.empty(); };
  if (!many_failures && std::none_of(analysis.paths.begin(), analysis.paths.end(), is_bad))
    return true;

  Partition partition = partition_of(analysis);
  std::vector<const PathCase*> crossing;
  for (const auto& [groups, paths] : partition.between) {
    crossing.insert(crossing.end(), paths.begin(), paths.end());
  }
  if (crossing.size() < (analysis.hard() ? 1 : kPairsApart) && !many_failures) return true;
  if (!analysis.hard()) {
    // Congestion splits a cluster too, so one pair is tried alone before the groups are sought.
    const auto bad_in_quiet = [](const PathCase* path) { return path->bad.back().isolated; };
    if (std::none_of(crossing.begin(), crossing.end(), bad_in_quiet)) {
      const auto eased =
          std::count_if(analysis.paths.begin(), analysis.paths.end(), [&](const auto& path) {
            return path.bad.empty() && path.samples.front().worst() < analysis.thresholds.tier;
          });
      if (eased >= 2) return true;
      retest_one(analysis, crossing);
      return false;
    }
  }
  if (analysis.policy.may_join && !analysis.policy.offline) {
    const std::vector<RetestRequest> joins = plan_joins(analysis, partition);
    analysis.diagnosis.requests.insert(analysis.diagnosis.requests.end(), joins.begin(),
                                       joins.end());
    if (!joins.empty()) return false;
  }

  const int count =
      static_cast<int>(std::count_if(partition.groups.begin(), partition.groups.end(),
                                     [](const auto& endpoints) { return endpoints.size() > 1; }));
  if (count < 2 || crossing.size() < kPairsApart) return true;
  const bool scattered = count > 3 && partition.groups.front().size() * 2 < analysis.trusted.size();
  if (scattered && crossing.size() < static_cast<size_t>(count)) return true;
  bool settled = true;
  const auto confirm = [&](const std::vector<const PathCase*>& paths, int group) {
    const FaultMetrics metrics =
        analysis.metrics_below(samples_from(paths, partition, group), analysis.thresholds.tier, 2);
    if (!metrics.confirmed && settled) retest_one(analysis, paths);
    settled &= metrics.confirmed;
    return metrics;
  };
  std::vector<int> apart = {0};
  if (scattered) {
    FaultMetrics metrics = confirm(crossing, 0);
    metrics.direction = Direction::kBoth;
    analysis.diagnosis.pairing_groups.push_back({analysis.pairing_group(), analysis.trusted,
                                                 metrics, true,
                                                 metrics.ratio >= kExpectedWarnRatio});
    apart.resize(partition.groups.size());
    std::iota(apart.begin(), apart.end(), 0);
  }
  for (int group = 1; group < count && !scattered; ++group) {
    if (partition.bad_pairs(0, group) < kPairsApart) continue;
    analysis.diagnosis.boundaries.push_back({analysis.pairing_group(),
                                             {partition.groups.front(), partition.groups[group]},
                                             confirm(partition.between.at({0, group}), 0)});
    apart.push_back(group);
  }
  if (apart.size() < 2) return true;
  for (const int group : apart) {
    for (const int endpoint : partition.groups[group])
      analysis.group_of[endpoint] = static_cast<int>(analysis.groups.size());
    analysis.groups.push_back(std::move(partition.groups[group]));
  }
  return settled;
}

}  // namespace diag::locate
