#include <algorithm>
#include <deque>
#include <numeric>

#include "diagnose/casebook.hpp"

// Ends that are fine with each other are on one side of any boundary. So the groups are the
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

Partition partition_of(const Casebook& book) {
  const auto is_fine = [&](const PathCase& path) {
    return path.sights.back().worst() >= book.thresholds.tier;
  };
  std::map<int, int> parent;
  for (const int end : book.trusted) parent[end] = end;
  const auto root = [&](int end) {
    while (parent[end] != end) end = parent[end] = parent[parent[end]];
    return end;
  };
  for (const PathCase& path : book.paths) {
    if (!is_fine(path)) continue;
    const int joined = root(path.pair.a);
    parent[root(path.pair.b)] = joined;
  }
  std::map<int, std::vector<int>> by_root;
  for (const int end : book.trusted) by_root[root(end)].push_back(end);
  Partition partition;
  for (auto& [key, ends] : by_root) partition.groups.push_back(std::move(ends));
  std::sort(partition.groups.begin(), partition.groups.end(), [](const auto& a, const auto& b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });
  for (size_t i = 0; i < partition.groups.size(); ++i) {
    for (const int end : partition.groups[i]) partition.group_of[end] = static_cast<int>(i);
  }
  for (const PathCase& path : book.paths) {
    const Pair groups{partition.group_of[path.pair.a], partition.group_of[path.pair.b]};
    if (groups.a != groups.b) partition.between[groups.sorted()].push_back(&path);
  }
  return partition;
}

// Guesses each end's side, suspects included: a bad pair has its ends on opposite sides.
std::map<int, int> guess_sides(const Casebook& book, const Partition& partition) {
  std::map<int, int> side;
  std::deque<int> queue;
  const auto place = [&](int end, int value) {
    const auto group = partition.group_of.find(end);
    const std::vector<int> alone = {end};
    for (const int member :
         group == partition.group_of.end() ? alone : partition.groups[group->second]) {
      side[member] = value;
      queue.push_back(member);
    }
  };
  for (const std::vector<int>& group : partition.groups) {
    if (!side.contains(group.front())) place(group.front(), 0);
    while (!queue.empty()) {
      // A suspect may be bad with either side, so its word is taken last.
      auto next = std::find_if(queue.begin(), queue.end(),
                               [&](int end) { return !book.standings[end].suspected(); });
      if (next == queue.end()) next = queue.begin();
      const int end = *next;
      queue.erase(next);
      const Sights& sights = book.standings[end].sights;
      for (auto sight = sights.rbegin(); sight != sights.rend(); ++sight) {
        if (sight->worst() >= book.thresholds.tier || side.contains(sight->peer)) continue;
        place(sight->peer, 1 - side[end]);
      }
    }
  }
  return side;
}

// Pairs that would, in one round, join all the groups that are guessed to be on the same side.
std::vector<Wish> plan_joins(const Casebook& book, const Partition& partition) {
  struct Chain {
    int group;
    int side;
    std::deque<int> free;
  };
  const std::map<int, int> sides = guess_sides(book, partition);
  std::vector<Wish> wishes;
  const auto attach = [&](Chain& chain, std::vector<int> ends) {
    for (auto partner = chain.free.begin(); partner != chain.free.end(); ++partner) {
      const auto end = std::find_if(ends.begin(), ends.end(),
                                    [&](int own) { return !book.ledger.met(own, *partner); });
      if (end == ends.end()) continue;
      wishes.push_back({*end, {*partner}, Wish::Need::kAnyLoad, true});
      chain.free.erase(partner);
      ends.erase(end);
      chain.free.insert(chain.free.end(), ends.begin(), ends.end());
      return true;
    }
    return false;
  };
  std::vector<Chain> chains;
  for (const bool same_side : {true, false}) {
    chains.clear();
    for (int group = 0; group < static_cast<int>(partition.groups.size()); ++group) {
      const std::vector<int>& ends = partition.groups[group];
      const int side = sides.at(ends.front());
      const bool attached = std::any_of(chains.begin(), chains.end(), [&](Chain& chain) {
        return (!same_side || chain.side == side) &&
               partition.bad_pairs(chain.group, group) < kPairsApart && attach(chain, ends);
      });
      if (!attached) chains.push_back({group, side, {ends.begin(), ends.end()}});
    }
    if (!wishes.empty()) break;
  }
  if (wishes.empty() || book.hard()) return wishes;
  // An end that has met only the other side so far looks like a suspect.
  for (const int end : book.members) {
    const auto side = sides.find(end);
    if (!book.standings[end].suspected() || side == sides.end()) continue;
    for (Chain& chain : chains) {
      if (chain.side == side->second && attach(chain, {end})) break;
    }
  }
  return wishes;
}

// The bad readings of these pairs, seen from the given group.
Sights sights_from(const std::vector<const PathCase*>& paths, const Partition& partition,
                   int group) {
  Sights sights;
  for (const PathCase* path : paths) {
    for (Sight sight : path->bad) {
      if (partition.group_of.at(path->pair.a) != group) sight.turn_round();
      sights.push_back(sight);
    }
  }
  return sights;
}

// One pair at a time, since they would share the link that is in question.
void retest_one(Casebook& book, const std::vector<const PathCase*>& paths) {
  const auto rank = [](const PathCase* path) {
    return std::pair(path->bad.size(), path->bad.back().worst());
  };
  const PathCase* path = *std::min_element(
      paths.begin(), paths.end(), [&](const auto* a, const auto* b) { return rank(a) < rank(b); });
  book.explanation.wishes.push_back({path->pair.a, {path->pair.b}, Wish::Need::kQuiet});
}

}  // namespace

bool judge_groups(Casebook& book) {
  const auto doubly_bad = [&](int end) {
    const Standing& standing = book.standings[end];
    return standing.suspected() && distinct_peers(standing.sights).size() > 1;
  };
  const bool many_failures =
      book.hard() && std::count_if(book.members.begin(), book.members.end(), doubly_bad) > 1;
  const auto is_bad = [](const PathCase& path) { return !path.bad.empty(); };
  if (!many_failures && std::none_of(book.paths.begin(), book.paths.end(), is_bad)) return true;

  Partition partition = partition_of(book);
  std::vector<const PathCase*> crossing;
  for (const auto& [groups, paths] : partition.between) {
    crossing.insert(crossing.end(), paths.begin(), paths.end());
  }
  if (crossing.size() < (book.hard() ? 1 : kPairsApart) && !many_failures) return true;
  if (!book.hard()) {
    // Congestion splits a cluster too, so one pair is tried alone before the groups are sought.
    const auto bad_in_quiet = [](const PathCase* path) { return path->bad.back().quiet; };
    if (std::none_of(crossing.begin(), crossing.end(), bad_in_quiet)) {
      const auto eased = std::count_if(book.paths.begin(), book.paths.end(), [&](const auto& path) {
        return path.bad.empty() && path.sights.front().worst() < book.thresholds.tier;
      });
      if (eased >= 2) return true;
      retest_one(book, crossing);
      return false;
    }
  }
  if (book.policy.may_join && !book.policy.recorded) {
    const std::vector<Wish> joins = plan_joins(book, partition);
    book.explanation.wishes.insert(book.explanation.wishes.end(), joins.begin(), joins.end());
    if (!joins.empty()) return false;
  }

  const int count =
      static_cast<int>(std::count_if(partition.groups.begin(), partition.groups.end(),
                                     [](const auto& ends) { return ends.size() > 1; }));
  if (count < 2 || crossing.size() < kPairsApart) return true;
  const bool scattered = count > 3 && partition.groups.front().size() * 2 < book.trusted.size();
  if (scattered && crossing.size() < static_cast<size_t>(count)) return true;
  bool settled = true;
  const auto confirm = [&](const std::vector<const PathCase*>& paths, int group) {
    const Extent extent =
        book.extent_below(sights_from(paths, partition, group), book.thresholds.tier, 2);
    if (!extent.confirmed && settled) retest_one(book, paths);
    settled &= extent.confirmed;
    return extent;
  };
  std::vector<int> apart = {0};
  if (scattered) {
    Extent extent = confirm(crossing, 0);
    extent.direction = Direction::kBoth;
    book.explanation.pools.push_back({book.pool(), book.trusted, extent, true});
    apart.resize(partition.groups.size());
    std::iota(apart.begin(), apart.end(), 0);
  }
  for (int group = 1; group < count && !scattered; ++group) {
    if (partition.bad_pairs(0, group) < kPairsApart) continue;
    book.explanation.splits.push_back({book.pool(),
                                       {partition.groups.front(), partition.groups[group]},
                                       confirm(partition.between.at({0, group}), 0)});
    apart.push_back(group);
  }
  if (apart.size() < 2) return true;
  for (const int group : apart) {
    for (const int end : partition.groups[group])
      book.group_of[end] = static_cast<int>(book.groups.size());
    book.groups.push_back(std::move(partition.groups[group]));
  }
  return settled;
}

}  // namespace diag::locate
