#include "rules/rules.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "rules/rule.hpp"

namespace diag::rules {
namespace {

constexpr size_t kMostHits = 16;  // in one finding's evidence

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

std::string sentence_of(const RuleHit& hit) {
  const Suspect& where = hit.where;
  if (where.node.empty()) return hit.text;
  if (where.nic) return fmt::format("{} on {} {}", *where.nic, where.node, hit.text);
  if (where.gpu) return fmt::format("GPU {} on {} {}", *where.gpu, where.node, hit.text);
  return where.node + " " + hit.text;
}

Json evidence_of(const RuleHit& hit) {
  Json evidence = hit.where.node.empty() ? Json::object() : Json(hit.where);
  evidence.update(hit.evidence);
  return evidence;
}

Scope scope_of(const std::vector<Suspect>& suspects) {
  if (suspects.empty()) return Scope::kCluster;
  if (suspects.size() > 1) return Scope::kNode;
  if (suspects[0].nic) return Scope::kNic;
  return suspects[0].gpu ? Scope::kGpu : Scope::kNode;
}

// Links each part to the rank that uses it, if there is just one.
void add_rank(const ClusterFacts& cluster, Suspect& suspect) {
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

Finding finding_of(const ClusterFacts& cluster, const Rule& rule, std::span<const RuleHit> hits) {
  Finding finding = make_finding(rule.type, {.severity = Severity::kInfo});
  std::vector<std::string> nodes;
  const RuleHit* worst = hits.data();
  for (const RuleHit& hit : hits) {
    const Severity severity = hit.severity.value_or(rule.type.severity);
    if (severity > finding.severity) worst = &hit;
    finding.severity = std::max(finding.severity, severity);
    if (hit.where.node.empty()) continue;
    if (nodes.empty() || nodes.back() != hit.where.node) nodes.push_back(hit.where.node);
    if (finding.suspects.empty() || finding.suspects.back() != hit.where) {
      finding.suspects.push_back(hit.where);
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
  if (hits.size() == 1) finding.evidence = hits[0].evidence;
  for (size_t i = 0; hits.size() > 1 && i < std::min(hits.size(), kMostHits); ++i) {
    finding.evidence["seen"].push_back(evidence_of(hits[i]));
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
  const auto found =
      std::ranges::find(all_rules(), id, [](const Rule* rule) { return rule->type.ids; });
  return found == all_rules().end() ? nullptr : *found;
}

std::vector<Finding> apply_rules(const ClusterFacts& cluster) {
  std::vector<Finding> findings;
  for (const Rule* rule : all_rules()) {
    if (!cluster.on_gpus && (rule->traits & kAnyBackend) == 0) continue;
    RuleHits hits;
    rule->check(cluster, hits);
    std::ranges::stable_sort(
        hits, {}, [](const RuleHit& one) -> const auto& { return one.where.node; });
    for (auto first = hits.begin(), last = first; first != hits.end(); first = last) {
      last = std::find_if(first, hits.end(), [&](const RuleHit& one) {
        return (rule->traits & kShared) == 0 && one.where.node != first->where.node;
      });
      findings.push_back(finding_of(cluster, *rule, {first, last}));
    }
  }
  return findings;
}

std::vector<Finding> apply_rules(const Report& report) { return apply_rules(ClusterFacts(report)); }

bool blocks_traffic(const Finding& finding) {
  if (finding.severity != Severity::kFail) return false;
  const auto blocks = [](const std::string& id) {
    const Rule* rule = find_rule(id);
    return rule != nullptr && (rule->traits & kBlocksTraffic) != 0;
  };
  return blocks(finding.id) || blocks(finding.symptom.cause);
}

CatalogueSection rules_section() {
  CatalogueSection section{
      "From the facts",
      "A rule reads the facts and needs no symptom. Where one explains a symptom, it is that "
      "finding's `evidence.cause`, and is not listed again."};
  for (const Rule* rule : all_rules()) section.types.push_back(rule->type);
  return section;
}

}  // namespace diag::rules
