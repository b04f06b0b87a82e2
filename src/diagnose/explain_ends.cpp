#include <algorithm>
#include <set>

#include "diagnose/casebook.hpp"

// An end is at fault if it is bad with several partners that are fine with others.
namespace diag::locate {
namespace {

template <class Predicate>
Sights sights_where(const Sights& sights, Predicate wanted) {
  Sights found;
  std::copy_if(sights.begin(), sights.end(), std::back_inserter(found), wanted);
  return found;
}

double typical_share(const Casebook& book, const Sights& sights, int way) {
  if (sights.empty()) return 1;
  std::array<Sights, 2> one_way;
  one_way[way] = sights;
  return book.extent_of(one_way, 0).share;
}

// Whether the end has never been seen to do well.
bool low_throughout(const Casebook& book, int end, int way) {
  const Sights& sights = book.standings[end].sights;
  const auto clears = [&](const Sight& sight) {
    return sight.share[way] >= book.thresholds.clear && sight.strict(way) >= book.thresholds.end;
  };
  const auto good = std::count_if(sights.begin(), sights.end(), clears);
  if (good == 0) {
    // A slow end is about as slow with all. One that is nearly fine with some has slow paths.
    double best = 0;
    for (const Sight& sight : sights) best = std::max(best, sight.share[way]);
    const double typical = typical_share(book, sights, way);
    return typical < book.thresholds.end && (best < book.thresholds.tier || typical > 0.8 * best);
  }
  // A record cannot be retested, and a node that broke partway through it has some good runs.
  const auto bad = std::count_if(sights.begin(), sights.end(), [&](const Sight& sight) {
    return sight.share[way] < book.thresholds.tier;
  });
  return book.policy.recorded && bad * 4 >= static_cast<int>(sights.size()) * 3;
}

Sights witnesses_of(const Casebook& book, int end, int way) {
  const Standing& standing = book.standings[end];
  return sights_where(standing.sights, [&](const Sight& sight) {
    return sight.round >= standing.since[way] && !book.standings[sight.peer].suspect[1 - way];
  });
}

// A collective failed, and now so does a link to a partner that had no part in it.
bool corroborated(const Casebook& book, int end, const Sights& bad) {
  const std::vector<End>& ends = book.ledger.ends();
  return book.hard() && ends[end].implicated &&
         std::any_of(bad.begin(), bad.end(),
                     [&](const Sight& sight) { return !ends[sight.peer].implicated; });
}

// The round from which an end that was once fine has been bad. It must have gone bad with a
// partner that it was fine with, or bad paths would explain it as well.
std::optional<int> broke_in_round(const Casebook& book, int end, int way) {
  std::set<int> fine_with;
  Sights bad;
  for (const Sight& sight : witnesses_of(book, end, way)) {
    if (sight.lenient(way) < book.thresholds.tier) {
      bad.push_back(sight);
    } else {
      bad.clear();
      fine_with.insert(sight.peer);
    }
  }
  if (distinct_peers(bad).size() < 2 && !corroborated(book, end, bad)) return std::nullopt;
  const bool turned = std::any_of(
      bad.begin(), bad.end(), [&](const Sight& sight) { return fine_with.contains(sight.peer); });
  const bool can_turn = std::any_of(fine_with.begin(), fine_with.end(), [&](int peer) {
    return !book.standings[peer].sights.empty() && !book.ledger.ends()[peer].implicated;
  });
  if (!turned && can_turn) return std::nullopt;
  return bad.front().round;
}

// Behind a boundary, only the group with which an end does best shows what the end itself can do.
// Sets `untried` to a group that it has yet to meet.
int home_group(const Casebook& book, const Sights& witnesses, std::optional<int>& untried) {
  std::vector<double> best(std::min<size_t>(book.groups.size(), 3), -1);
  for (const Sight& sight : witnesses) {
    const auto group = book.group_of.find(sight.peer);
    if (group == book.group_of.end() || group->second >= static_cast<int>(best.size())) continue;
    best[group->second] = std::max(best[group->second], sight.worst());
  }
  const auto [lowest, highest] = std::minmax_element(best.begin(), best.end());
  if (*lowest < 0 && !book.policy.recorded) untried = static_cast<int>(lowest - best.begin());
  return static_cast<int>(highest - best.begin());
}

// Two suspects that are alike may be a small group behind one bad link, and fine with each other.
void introduce_suspects(Casebook& book, std::vector<EndFault> faults) {
  std::erase_if(faults, [&](const EndFault& fault) {
    const Sights& sights = book.standings[fault.end].sights;
    return !fault.extent.confirmed || fault.extent.share >= book.thresholds.tier ||
           std::any_of(sights.begin(), sights.end(),
                       [&](const Sight& sight) { return book.standings[sight.peer].suspected(); });
  });

  std::sort(faults.begin(), faults.end(),
            [](const auto& a, const auto& b) { return a.extent.share < b.extent.share; });
  for (size_t i = 0; i + 1 < faults.size(); ++i) {
    if (faults[i].extent.share < 0.9 * faults[i + 1].extent.share) continue;
    book.explanation.wishes.push_back({faults[i].end, {faults[i + 1].end}, Wish::Need::kAnyLoad});
    ++i;
  }
}

}  // namespace

void find_suspects(Casebook& book) {
  const auto mark = [&](const std::vector<std::array<int, 3>>& changes, bool suspect) {
    for (const auto& [end, way, since] : changes) {
      book.standings[end].suspect[way] = suspect;
      book.standings[end].since[way] = since;
    }
  };
  // Each step is decided for all ends before it is applied, so that their order has no say.
  const auto each_way = [&](auto decide) {
    std::vector<std::array<int, 3>> changes;
    for (const int end : book.members) {
      for (const int way : {kOut, kIn}) {
        if (const std::optional<int> since = decide(end, way))
          changes.push_back({end, way, *since});
      }
    }
    return changes;
  };
  const auto from_the_start = [](bool so) { return so ? std::optional(0) : std::nullopt; };
  if (book.members.size() > 2) {
    mark(each_way([&](int end, int way) { return from_the_start(low_throughout(book, end, way)); }),
         true);
    mark(each_way([&](int end, int way) {
           if (!book.standings[end].suspect[way]) return from_the_start(false);
           const Sights witnesses = witnesses_of(book, end, way);
           const Sights& all = book.standings[end].sights;
           const bool fine_with_a_suspect = std::any_of(all.begin(), all.end(), [&](const auto& s) {
             return s.lenient(way) >= book.thresholds.clear &&
                    book.standings[s.peer].suspect[1 - way];
           });
           return from_the_start(
               fine_with_a_suspect ||
               (!witnesses.empty() && typical_share(book, witnesses, way) >= book.thresholds.end));
         }),
         false);
    mark(each_way([&](int end, int way) {
           const bool open = !book.policy.recorded && !book.standings[end].suspect[way];
           return open ? broke_in_round(book, end, way) : std::nullopt;
         }),
         true);
  }
  // So few pairs set no level for their round, and a common dip would leave no end to trust.
  const auto suspected = [&](int end) { return book.standings[end].suspected(); };
  const bool none_trusted =
      book.members.size() <= 4 && std::all_of(book.members.begin(), book.members.end(), suspected);
  for (const int end : book.members) {
    Standing& standing = book.standings[end];
    if (none_trusted && !book.hard() &&
        std::any_of(standing.sights.begin(), standing.sights.end(),
                    [&](const Sight& sight) { return sight.worst() >= book.thresholds.path; }))
      standing.suspect = {};
    if (!standing.suspected() && !standing.sights.empty()) book.trusted.push_back(end);
  }
}

void judge_ends(Casebook& book, bool settled) {
  // Where paths fail too, two failures may be two of those.
  const auto failed_twice = [](const PathCase& path) { return path.bad.size() > 1; };
  const size_t partners_needed =
      book.hard() && std::any_of(book.paths.begin(), book.paths.end(), failed_twice) ? 3 : 2;
  std::vector<EndFault> faults;
  for (const int end : book.members) {
    const Standing& standing = book.standings[end];
    if (!standing.suspected()) continue;
    std::array<Sights, 2> bad;
    Sights all;
    for (const int way : {kOut, kIn}) {
      if (standing.suspect[way]) bad[way] = witnesses_of(book, end, way);
      all.insert(all.end(), bad[way].begin(), bad[way].end());
    }
    EndFault fault{.end = end, .partners = distinct_peers(all)};
    std::span<const int> partners = book.trusted;
    std::optional<int> untried;
    if (!book.groups.empty()) {
      const int home = home_group(book, all, untried);
      partners = book.groups[untried.value_or(home)];
      for (Sights& sights : bad) {
        if (book.hard()) continue;
        std::erase_if(sights, [&](const Sight& sight) {
          const auto group = book.group_of.find(sight.peer);
          return group == book.group_of.end() || group->second != home;
        });
      }
    }
    fault.extent = book.extent_of(bad, book.hard() ? 1 : 2);
    if (fault.extent.readings == 0) {
      fault.extent = book.extent_below(standing.sights, book.thresholds.end, 2);
      fault.extent.confirmed = false;
    }
    const size_t enough = std::clamp<size_t>(partners.size(), 1, partners_needed);
    const bool singled_out = fault.partners.size() >= enough || corroborated(book, end, all);
    fault.extent.confirmed &= settled && singled_out && !untried;
    if (!fault.extent.confirmed && settled) {
      Wish wish{end, book.candidates(end, partners, all)};
      if (book.hard() || untried) {
        wish.need = Wish::Need::kAnyLoad;
      } else if (fault.partners.empty() && fault.extent.quiet_readings == 0) {
        wish.need = Wish::Need::kScreen;
      }
      book.explanation.wishes.push_back(std::move(wish));
    }
    faults.push_back(std::move(fault));
  }
  book.explanation.ends.insert(book.explanation.ends.end(), faults.begin(), faults.end());
  const Symptom symptom = book.policy.symptom;
  if (settled && book.policy.paths &&
      (symptom == Symptom::kSlow || symptom == Symptom::kUnreachable)) {
    introduce_suspects(book, std::move(faults));
  }
}

}  // namespace diag::locate
