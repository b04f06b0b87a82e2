#include "launch/merge.hpp"

#include <set>

namespace diag::launch {
namespace {

// Returns the number that each of the later ranks has among all.
std::vector<int> merge_ranks(std::vector<Rank>& all, const std::vector<Rank>& later) {
  std::map<std::pair<std::string, std::optional<int>>, int> known;
  for (const Rank& rank : all) known[{rank.node, rank.local_rank}] = rank.rank;
  std::vector<int> numbers;
  for (Rank rank : later) {
    rank.rank = known.try_emplace({rank.node, rank.local_rank}, all.size()).first->second;
    all.resize(std::max<size_t>(all.size(), rank.rank + 1));
    numbers.push_back(rank.rank);
    all[rank.rank] = std::move(rank);
  }
  return numbers;
}

}  // namespace

Report continue_report(const Report& earlier, Report later) {
  Report merged{later.run, {}, later.coverage, {}, earlier.ranks, earlier.measurements};
  merged.run.started_at = earlier.run.started_at;
  const auto numbers = merge_ranks(merged.ranks, later.ranks);
  for (Measurement& measurement : later.measurements) {
    for (int& rank : measurement.ranks) rank = numbers.at(rank);
    merged.measurements.push_back(std::move(measurement));
  }

  std::set<std::string> retested;
  for (const Node& node : later.nodes) retested.insert(node.name);
  merged.nodes = std::move(later.nodes);
  std::ranges::copy_if(earlier.nodes, std::back_inserter(merged.nodes),
                       [&](const Node& node) { return !retested.contains(node.name); });
  if (merged.coverage.nodes) merged.coverage.nodes->total = merged.nodes.size();

  for (Finding& finding : later.findings) {
    for (Suspect& suspect : finding.suspects) {
      if (suspect.rank) suspect.rank = numbers.at(*suspect.rank);
    }
  }
  // The later run finds again what still holds of the nodes that it has. Wrong data may not recur.
  std::ranges::copy_if(
      earlier.findings, std::back_inserter(merged.findings), [&](const Finding& one) {
        const bool found_again = std::ranges::any_of(later.findings, [&](const Finding& other) {
          return other.id == one.id && other.suspects == one.suspects;
        });
        const bool about_absentee = std::ranges::any_of(
            one.suspects, [&](const Suspect& suspect) { return !retested.contains(suspect.node); });
        return !found_again && one.severity == Severity::kFail &&
               (about_absentee || one.kind == Kind::kCorruption || !later.run.finished);
      });
  merged.findings.insert(merged.findings.end(), later.findings.begin(), later.findings.end());
  return merged;
}

}  // namespace diag::launch
