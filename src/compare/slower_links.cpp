#include "compare/slower_links.hpp"

#include <cmath>
#include <set>

#include "compare/chance.hpp"
#include "compare/compare.hpp"

namespace diag::compare {
namespace {

// What could have slowed the reading: first its parts, then its path.
std::vector<Candidate> candidates_of(const LinkReading& reading) {
  std::vector<Candidate> candidates;
  for (const Part& part : reading.parts) candidates.push_back({{part}});
  if (is_one_way(*reading.measurement)) {
    candidates.push_back({{reading.parts[0]}, Direction::kSend});
    candidates.push_back({{reading.parts[1]}, Direction::kReceive});
    candidates.push_back({reading.parts, Direction::kSend});
  }
  if (reading.parts.size() > 1) {
    candidates.push_back({reading.parts});
    std::ranges::sort(candidates.back().parts);
  }
  return candidates;
}

bool is_retest(const LinkReading* reading) { return reading->measurement->step == Step::kFollowUp; }

class LinkJudge {
 public:
  LinkJudge(const std::vector<LinkReading>& readings, const LinkTest& test)
      : readings_(readings), test_(test) {
    for (const LinkReading& reading : readings) {
      for (const Candidate& candidate : candidates_of(reading)) low_[candidate].push_back(&reading);
    }
    risk_of_each_ = test.risk / static_cast<double>(low_.size());
    // Interference only adds time, so one good reading clears.
    std::erase_if(low_, [&](const auto& entry) {
      return least_slowdown(entry.second) <= -std::log1p(-test.tolerance) ||
             std::ranges::all_of(entry.second, is_retest);
    });
    const auto is_suspect = [&](const Candidate& candidate) {
      const auto found = low_.find(candidate);
      return found != low_.end() && found->second.size() > 1;
    };
    for (const LinkReading& reading : readings) {
      if (is_retest(&reading) || std::ranges::any_of(candidates_of(reading), is_suspect)) continue;
      others_.push_back(reading.slowdown - test.shared);
    }
    std::ranges::sort(others_);
  }

  // The widest explanation first: a part both ways, a part one way, and then a path.
  SlowerLinks judge() const {
    std::vector<std::pair<Candidate, Witnesses>> ordered(low_.begin(), low_.end());
    std::ranges::stable_sort(ordered, {}, [](const auto& entry) {
      return std::pair(entry.first.parts.size(), entry.first.direction != Direction::kBoth);
    });
    SlowerLinks found;
    std::set<const LinkReading*> explained;
    const auto is_explained = [&](const LinkReading* one) { return explained.contains(one); };
    for (const auto& [candidate, witnesses] : ordered) {
      if (std::ranges::all_of(witnesses, is_explained)) continue;
      if (candidate.parts.size() == 1 && !is_told_from_partners(candidate.parts[0], witnesses))
        continue;
      if (chance_of(witnesses) > risk_of_each_ && !test_.confirmed(candidate, witnesses)) continue;
      explained.insert(witnesses.begin(), witnesses.end());
      found.placed.emplace_back(candidate, witnesses);
    }
    found.scattered = scattered(explained);
    return found;
  }

 private:
  double least_slowdown(const Witnesses& witnesses) const {
    return std::ranges::min(witnesses, {}, &LinkReading::slowdown)->slowdown - test_.shared;
  }

  // Dips come in either run, so by chance as many links look faster as slower.
  Witnesses scattered(const std::set<const LinkReading*>& explained) const {
    std::map<std::vector<Part>, Witnesses> links;
    for (const LinkReading& reading : readings_) {
      if (!explained.contains(&reading)) links[reading.parts].push_back(&reading);
    }
    const double bar = -std::log1p(-std::min(loss_to_show(test_.tolerance), 0.99));
    Witnesses slower;
    size_t faster = 0;
    for (const auto& [link, witnesses] : links) {
      if (std::ranges::all_of(witnesses, is_retest)) continue;
      if (least_slowdown(witnesses) > bar) slower.push_back(witnesses[0]);
      if (least_slowdown(witnesses) < -bar) ++faster;
    }
    if (slower.empty() || chance_of_so_many_slower(slower.size(), faster) > test_.risk) return {};
    return slower;
  }

  // That so many readings are all low, going by how often others lose half as much.
  double chance_of(const Witnesses& witnesses) const {
    if (witnesses.size() < 2) return 1;
    const auto as_low =
        others_.end() - std::ranges::lower_bound(others_, least_slowdown(witnesses) / 2);
    const double share =
        (static_cast<double>(as_low) + 0.5) / static_cast<double>(others_.size() + 1);
    return std::pow(share, witnesses.size());
  }

  // It was slow alone, or with two partners, one of which is as fast as ever with another.
  bool is_told_from_partners(const Part& part, const Witnesses& witnesses) const {
    std::set<Part> partners;
    bool one_is_sound = false;
    for (const LinkReading* reading : witnesses) {
      for (size_t i = 0; i < reading->parts.size(); ++i) {
        const Part& partner = reading->parts[i];
        if (partner == part) continue;
        partners.insert(partner);
        const Direction its_way = !is_one_way(*reading->measurement) ? Direction::kBoth
                                  : i == 0                           ? Direction::kSend
                                                                     : Direction::kReceive;
        one_is_sound = one_is_sound || !low_.contains({{partner}, its_way});
      }
    }
    return partners.empty() || (partners.size() > 1 && one_is_sound);
  }

  const std::vector<LinkReading>& readings_;
  const LinkTest& test_;
  double risk_of_each_ = 0;
  std::map<Candidate, Witnesses> low_;  // those whose every reading is low
  std::vector<double> others_;          // the slowdowns that pass through no suspect, sorted
};

}  // namespace

SlowerLinks find_slower_links(const std::vector<LinkReading>& readings, const LinkTest& test) {
  return LinkJudge(readings, test).judge();
}

}  // namespace diag::compare
