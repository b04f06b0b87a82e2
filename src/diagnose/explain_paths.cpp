#include <algorithm>
#include <set>

#include "diagnose/casebook.hpp"

// A path is at fault if a pair stays bad while each of its ends is fine with another partner.
namespace diag::locate {
namespace {

// Whether the end has been fine with another partner since the path went bad.
bool vouched_for(const Casebook& book, int end, int other, int since) {
  const Sights& sights = book.standings[end].sights;
  return std::any_of(sights.begin(), sights.end(), [&](const Sight& sight) {
    return sight.peer != other && sight.worst() >= book.thresholds.tier &&
           (book.policy.recorded || sight.round > since);
  });
}

// Partners that the end was fine with come first: failing with one of them puts it beyond doubt.
std::vector<int> referees_for(const Casebook& book, int end, int other) {
  std::set<int> fine;
  std::set<int> bad = {other};
  for (const Sight& sight : book.standings[end].sights) {
    (sight.worst() >= book.thresholds.tier ? fine : bad).insert(sight.peer);
  }
  std::vector<int> referees;
  for (const int peer : fine) {
    const Standing& standing = book.standings[peer];
    if (!standing.sights.empty() && !standing.suspected()) referees.push_back(peer);
  }
  for (const int peer : book.candidates(end, book.trusted, book.standings[end].sights)) {
    referees.push_back(peer);
  }
  std::erase_if(referees, [&](int peer) { return bad.contains(peer); });
  std::stable_partition(referees.begin(), referees.end(),
                        [&](int peer) { return !book.ledger.ends()[peer].implicated; });
  return referees;
}

bool crosses_a_boundary(const Casebook& book, Pair pair) {
  const auto a = book.group_of.find(pair.a);
  const auto b = book.group_of.find(pair.b);
  return a != book.group_of.end() && b != book.group_of.end() && a->second != b->second;
}

void judge_path(Casebook& book, const PathCase& path, bool settled, std::vector<Wish>& wishes) {
  const auto [a, b] = path.pair;
  // A pair is retested because it was the worst of many, so it takes more than an end does.
  PathFault fault{path.pair, book.extent_below(path.bad, book.thresholds.path, book.hard() ? 2 : 3),
                  true};
  std::vector<Wish> vouching;
  for (const Pair ends : {Pair{a, b}, Pair{b, a}}) {
    if (vouched_for(book, ends.a, ends.b, path.bad.front().round)) continue;
    fault.ends_cleared = false;
    std::vector<int> referees = referees_for(book, ends.a, ends.b);
    if (!referees.empty()) vouching.push_back({ends.a, std::move(referees), Wish::Need::kAnyLoad});
  }
  if (book.policy.recorded) vouching.clear();
  // A failure costs a whole timeout, so its ends are tried first. A dip is cheaper to repeat.
  const bool ends_first = book.hard() || fault.extent.quiet_readings > 0;
  if (!vouching.empty() && ends_first) {
    wishes.insert(wishes.end(), vouching.begin(), vouching.end());
  } else if (!fault.extent.confirmed) {
    const bool fresh = !book.hard() && path.bad.size() == 1 && !path.bad.front().quiet;
    Wish wish{a, {b}, fresh ? Wish::Need::kScreen : Wish::Need::kQuiet};
    if (book.hard()) wish.need = Wish::Need::kAnyLoad;
    wish.fresh_path = !book.hard() && fault.extent.quiet_readings == 0;
    wishes.push_back(std::move(wish));
  }
  fault.extent.confirmed &= settled && vouching.empty();
  book.explanation.paths.push_back(fault);
}

}  // namespace

void collect_paths(Casebook& book) {
  for (const int end : book.trusted) {
    std::map<int, Sights> by_peer;
    for (const Sight& sight : book.standings[end].sights) {
      const Standing& peer = book.standings[sight.peer];
      if (sight.peer > end && !peer.suspected() && !peer.sights.empty()) {
        by_peer[sight.peer].push_back(sight);
      }
    }
    // One pair that is a little slow may be a sample of a tier, until all pairs have met.
    const bool met_all =
        distinct_peers(book.standings[end].sights).size() + 1 >= book.trusted.size();
    const double limit =
        met_all || book.policy.floor_busbw > 0 ? book.thresholds.path : book.thresholds.tier;
    for (auto& [peer, sights] : by_peer) {
      PathCase path{.pair = {end, peer}, .sights = std::move(sights)};
      for (const Sight& sight : path.sights) {
        if (sight.worst() < limit) {
          path.bad.push_back(sight);
        } else {
          path.bad.clear();
        }
      }
      book.paths.push_back(std::move(path));
    }
  }
}

void judge_paths(Casebook& book, bool settled) {
  std::vector<const PathCase*> open;
  for (const PathCase& path : book.paths) {
    if (crosses_a_boundary(book, path.pair)) continue;
    if (!path.bad.empty()) {
      open.push_back(&path);
      continue;
    }
    Sights dips = path.sights;
    std::erase_if(dips, [&](const Sight& sight) { return sight.worst() >= book.thresholds.tier; });
    if (dips.empty()) continue;
    book.explanation.recovered.push_back(
        {path.pair, book.extent_below(dips, book.thresholds.tier, 1), true});
  }
  const auto urgency = [](const PathCase* path) {
    return std::pair(!path->bad.back().quiet, path->bad.back().worst());
  };
  std::stable_sort(open.begin(), open.end(),
                   [&](const auto* x, const auto* y) { return urgency(x) < urgency(y); });
  std::vector<Wish> wishes;
  for (const PathCase* path : open) judge_path(book, *path, settled, wishes);
  if (!settled) return;
  std::vector<Wish>& all = book.explanation.wishes;
  all.insert(all.end(), wishes.begin(), wishes.end());
}

void judge_whole_pool(Casebook& book) {
  Sights sights;
  std::vector<int> ends;
  std::map<Pair, Sights> pairs;
  size_t most_partners = 0;
  for (const int end : book.members) {
    const Sights& own = book.standings[end].sights;
    if (!own.empty()) ends.push_back(end);
    most_partners = std::max(most_partners, distinct_peers(own).size());
    for (const Sight& sight : own) {
      if (sight.peer < end) continue;
      sights.push_back(sight);
      pairs[{end, sight.peer}].push_back(sight);
    }
  }
  if (sights.empty()) return;
  PoolFault fault{book.pool(), ends, book.extent_below(sights, book.thresholds.end, 2)};
  fault.extent.direction = Direction::kBoth;
  if (fault.extent.share >= book.thresholds.path) return;
  // Until enough pairs have met, a few bad ends would explain them all.
  const size_t count = book.members.size();
  const bool enough_met = count <= 4
                              ? pairs.size() * 2 >= count * (count - 1)
                              : pairs.size() * 2 > ends.size() && pairs.size() > most_partners;
  const bool never_fine = std::all_of(sights.begin(), sights.end(), [&](const Sight& sight) {
    return std::max(sight.share[kOut], sight.share[kIn]) < book.thresholds.clear;
  });
  if (book.policy.recorded && !(enough_met && never_fine)) {
    for (const auto& [pair, own] : pairs) {
      const Extent extent = book.extent_below(own, book.thresholds.end, 1);
      if (extent.share < book.thresholds.path) book.explanation.paths.push_back({pair, extent});
    }
    return;
  }
  // Any good pair would overturn this. A failure costs the same for one pair as for all.
  bool retest = !fault.extent.confirmed || !enough_met;
  for (const auto& [pair, own] : pairs) {
    // It may have been low only because its whole round was.
    if (!retest || own.back().quiet || own.back().worst() < book.thresholds.tier) continue;
    book.explanation.wishes.push_back({pair.a, {pair.b}, Wish::Need::kQuiet});
    retest = false;
  }
  for (size_t i = 0; retest && i < count; ++i) {
    const int end = book.members[(i + book.ledger.rounds()) % count];
    std::vector<int> partners = book.candidates(end, book.members, book.standings[end].sights);
    if (!enough_met)
      std::erase_if(partners, [&](int other) { return book.ledger.met(end, other); });
    if (partners.empty()) continue;
    book.explanation.wishes.push_back(
        {end, std::move(partners), book.hard() ? Wish::Need::kAnyLoad : Wish::Need::kQuiet});
    if (!book.hard()) break;
  }
  fault.extent.confirmed &= enough_met && never_fine;
  book.explanation.pools.push_back(std::move(fault));
}

}  // namespace diag::locate
