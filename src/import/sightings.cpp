#include "import/sightings.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/shape.hpp"

namespace diag::import {

std::optional<std::vector<std::string>> known_nodes(const std::vector<std::string>& nodes) {
  return nodes.empty() ? std::nullopt : std::optional(nodes);
}

Sighting::Sighting(const PlacedTest& placed, Finding what)
    : finding(std::move(what)), source(placed.source), nodes(placed.nodes) {
  const std::string name = placed.collective == "unknown" ? "A test" : placed.collective;
  const std::string place = nodes.empty() ? "" : " on " + join_some(nodes, 4);
  finding.summary = name + place + " " + finding.summary;
  finding.evidence["source"] = source;
  if (!nodes.empty()) finding.evidence["nodes"] = nodes;
}

Finding fold_sightings(const std::vector<const Sighting*>& alike) {
  constexpr size_t kMostSources = 16;
  Finding finding = alike[0]->finding;
  if (alike.size() == 1) return finding;
  std::map<std::string, size_t> tests_of;
  for (size_t i = 0; i < alike.size(); ++i) {
    for (const std::string& node : alike[i]->nodes) ++tests_of[node];
    if (i < kMostSources) finding.evidence["sources"].push_back(alike[i]->source);
  }
  std::vector<std::string> nodes;
  std::vector<std::string> in_all;
  for (const auto& [node, tests] : tests_of) {
    nodes.push_back(node);
    if (tests == alike.size()) in_all.push_back(node);
  }
  finding.evidence["tests"] = alike.size();
  if (!nodes.empty()) finding.evidence["nodes"] = nodes;
  if (finding.nodes) finding.nodes = known_nodes(nodes);
  finding.summary += fmt::format("{} It is so in {}{}.", finding.summary.ends_with('.') ? "" : ".",
                                 count_of(alike.size() - 1, "other test"),
                                 in_all.size() == 1 ? ", all with " + in_all[0] : "");
  return finding;
}

void Sightings::drop_explained(const std::vector<Finding>& findings) {
  std::erase_if(all_, [&](const Sighting& sighting) {
    const auto took_part = [&](const std::string& node) {
      return std::ranges::binary_search(sighting.nodes, node);
    };
    const auto has_one = [&](const auto& group) { return std::ranges::any_of(group, took_part); };
    return std::ranges::any_of(findings, [&](const Finding& finding) {
      if (finding.kind != Kind::kSlow) return false;
      return finding.groups ? std::ranges::all_of(*finding.groups, has_one)
                            : std::ranges::all_of(finding.suspects, took_part, &Suspect::node);
    });
  });
}

std::vector<Finding> Sightings::findings() const {
  std::map<std::pair<std::string, Severity>, size_t> places;
  std::vector<std::vector<const Sighting*>> groups;
  for (const Sighting& sighting : all_) {
    const auto [place, is_new] =
        places.try_emplace({sighting.finding.id, sighting.finding.severity}, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&sighting);
  }
  std::vector<Finding> folded(groups.size());
  std::ranges::transform(groups, folded.begin(), fold_sightings);
  return folded;
}

}  // namespace diag::import
