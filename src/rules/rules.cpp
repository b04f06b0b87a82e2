#include "rules/rules.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "rules/rule.hpp"

namespace diag {
namespace rules {
namespace {

constexpr size_t kMostSightings = 16;  // in one finding's evidence

const std::vector<const Rule*>& all_rules() {
  static const auto table = [] {
    std::vector<const Rule*> rows;
    for (const auto part : {software_rules(), gpu_rules(), nic_rules(), host_rules()}) {
      for (const Rule& rule : part) rows.push_back(&rule);
    }
    return rows;
  }();
  return table;
}

std::string sentence_of(const Sighting& sighting) {
  const Suspect& where = sighting.where;
  if (where.node.empty()) return sighting.text;
  if (where.nic) return fmt::format("{} on {} {}", *where.nic, where.node, sighting.text);
  if (where.gpu) return fmt::format("GPU {} on {} {}", *where.gpu, where.node, sighting.text);
  return where.node + " " + sighting.text;
}

Json evidence_of(const Sighting& sighting) {
  Json evidence = sighting.where.node.empty() ? Json::object() : Json(sighting.where);
  evidence.update(sighting.evidence);
  return evidence;
}

Scope scope_of(const std::vector<Suspect>& suspects) {
  if (suspects.empty()) return Scope::kCluster;
  if (suspects.size() > 1) return Scope::kNode;
  if (suspects[0].nic) return Scope::kNic;
  return suspects[0].gpu ? Scope::kGpu : Scope::kNode;
}

// Links each part to the rank that uses it, if there is just one.
void add_rank(const Cluster& cluster, Suspect& suspect) {
  const NodeView* view = cluster.find(suspect.node);
  std::vector<int> users;
  for (const Rank* rank : view->ranks) {
    if (suspect.gpu ? rank->device.pci == suspect.gpu
                    : suspect.nic && std::ranges::count(rank->nics, *suspect.nic) > 0) {
      users.push_back(rank->rank);
    }
  }
  if (users.size() == 1) suspect.rank = users[0];
}

Finding make_finding(const Cluster& cluster, const Rule& rule,
                     std::span<const Sighting> sightings) {
  Finding finding{
      .id = rule.id, .kind = rule.kind, .severity = Severity::kInfo, .action = rule.action};
  std::vector<std::string> nodes;
  const Sighting* worst = sightings.data();
  for (const Sighting& sighting : sightings) {
    const Severity severity = sighting.severity.value_or(rule.severity);
    if (severity > finding.severity) worst = &sighting;
    finding.severity = std::max(finding.severity, severity);
    if (sighting.where.node.empty()) continue;
    if (nodes.empty() || nodes.back() != sighting.where.node) nodes.push_back(sighting.where.node);
    if (finding.suspects.empty() || finding.suspects.back() != sighting.where) {
      finding.suspects.push_back(sighting.where);
    }
  }
  finding.summary = sentence_of(*worst);
  if (nodes.size() > 1) {
    finding.summary +=
        fmt::format("; {} of {} nodes are affected", nodes.size(), cluster.nodes.size());
    finding.evidence["nodes"] = nodes;
  } else if (finding.suspects.size() > 1) {
    finding.summary += fmt::format("; {} of its devices are affected", finding.suspects.size());
  }
  finding.summary += '.';
  if (sightings.size() == 1) finding.evidence = sightings[0].evidence;
  for (size_t i = 0; sightings.size() > 1 && i < std::min(sightings.size(), kMostSightings); ++i) {
    finding.evidence["seen"].push_back(evidence_of(sightings[i]));
  }
  // What most nodes have is no fault of any one of them.
  if ((rule.traits & kShared) != 0 && nodes.size() * 2 > cluster.nodes.size()) {
    finding.suspects.clear();
  }
  for (Suspect& suspect : finding.suspects) add_rank(cluster, suspect);
  finding.scope = scope_of(finding.suspects);
  return finding;
}

}  // namespace

const Rule* find_rule(const std::string& id) {
  const auto found = std::ranges::find(all_rules(), id, &Rule::id);
  return found == all_rules().end() ? nullptr : *found;
}

std::vector<Finding> apply_rules(const Cluster& cluster) {
  std::vector<Finding> findings;
  for (const Rule* rule : all_rules()) {
    if (!cluster.on_gpus && (rule->traits & kAnyBackend) == 0) continue;
    Sightings sightings;
    rule->check(cluster, sightings);
    std::ranges::stable_sort(
        sightings, {}, [](const Sighting& one) -> const auto& { return one.where.node; });
    for (auto first = sightings.begin(), last = first; first != sightings.end(); first = last) {
      last = std::find_if(first, sightings.end(), [&](const Sighting& one) {
        return (rule->traits & kShared) == 0 && one.where.node != first->where.node;
      });
      findings.push_back(make_finding(cluster, *rule, {first, last}));
    }
  }
  return findings;
}

}  // namespace rules

std::vector<Finding> apply_rules(const Report& report) {
  return rules::apply_rules(rules::Cluster(report));
}

bool blocks_traffic(const Finding& finding) {
  if (finding.severity != Severity::kFail) return false;
  const auto blocks = [](const Json& id) {
    const rules::Rule* rule = id.is_string() ? rules::find_rule(id) : nullptr;
    return rule != nullptr && (rule->traits & rules::kBlocksTraffic) != 0;
  };
  return blocks(finding.id) ||
         (finding.evidence.contains("cause") && blocks(finding.evidence["cause"]));
}

std::vector<std::string> rule_ids() {
  std::vector<std::string> ids;
  for (const rules::Rule* rule : rules::all_rules()) ids.emplace_back(rule->id);
  return ids;
}

}  // namespace diag
