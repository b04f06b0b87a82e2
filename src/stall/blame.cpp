#include "stall/blame.hpp"

#include "base/text.hpp"

namespace diag::stall {

Finding seen_once(Finding finding) {
  finding.remedy = Remedy::kRerun;
  finding.action = "Seen once: run again before draining anything. If it recurs: " + finding.action;
  return finding;
}

Finding with_one_cause(const std::vector<Finding>& alike, size_t nodes, Remedy remedy) {
  Finding merged = alike.front();
  merged.scope = Scope::kCluster;
  merged.remedy = remedy;
  merged.suspects.clear();
  merged.nodes.emplace();
  for (const Finding& one : alike) merged.nodes->push_back(one.suspects.at(0).node);
  merged.summary = fmt::format("{} {} nodes fail alike. {}",
                               alike.size() == nodes ? "All" : fmt::format("{} of", alike.size()),
                               nodes, merged.summary);
  if (alike.front().remedy != Remedy::kFixConfig) {
    merged.action =
        "Drain nothing: look for what these nodes share, such as the image, a library, a setting "
        "or the scheduler.";
  }
  return merged;
}

}  // namespace diag::stall
