#include <algorithm>

#include "base/text.hpp"
#include "rules/causes.hpp"
#include "rules/rules.hpp"

namespace diag::rules {
namespace {

constexpr size_t kMostDescribed = 4;  // suspects whose facts go into the evidence

// A finding of the rules, which a symptom may absorb.
struct RuleFinding {
  Finding finding;
  const Rule* rule = nullptr;
  bool absorbed = false;

  bool is_shared() const { return (rule->traits & kShared) != 0; }
};

// Whether the part that a rule found is one that the symptom's suspect depends on.
bool same_place(const ClusterFacts& cluster, const Suspect& symptom, const Suspect& fault) {
  if (symptom.node != fault.node) return false;
  if (!fault.nic && !fault.gpu) return true;
  if (!symptom.rank && !symptom.nic && !symptom.gpu) return true;
  const Rank* rank = cluster.rank(symptom.rank);
  const auto pci = symptom.gpu || rank == nullptr ? symptom.gpu : rank->device.pci;
  if (fault.gpu) return fault.gpu == pci;
  if (fault.nic == symptom.nic) return true;
  // A rank whose own NIC is down borrows a neighbour's, and it is slow there.
  const NodeView* view = cluster.find(symptom.node);
  const Gpu* gpu = view->gpu(pci);
  const RdmaDevice* device = view->rdma(fault.nic);
  const bool nearest = gpu != nullptr && std::ranges::count(gpu->nearest_nics, *fault.nic) > 0;
  if (symptom.nic) return nearest && device != nullptr && !is_active(*device);
  return nearest || (rank != nullptr && std::ranges::count(rank->nics, *fault.nic) > 0);
}

void attach_facts(const ClusterFacts& cluster, Finding& symptom) {
  for (size_t i = 0; i < std::min(symptom.suspects.size(), kMostDescribed); ++i) {
    const Suspect& suspect = symptom.suspects[i];
    const NodeView* view = cluster.find(suspect.node);
    if (view == nullptr || !view->node.host) continue;
    const Rank* rank = cluster.rank(suspect.rank);
    Json facts = {{"node", suspect.node}};
    if (const RdmaDevice* device = view->rdma(suspect.nic)) facts["nic"] = *device;
    if (const NetDevice* device = view->netdev(suspect.nic)) facts["nic"] = *device;
    if (const Gpu* gpu =
            view->gpu(suspect.gpu || rank == nullptr ? suspect.gpu : rank->device.pci)) {
      facts["gpu"] = *gpu;
    }
    if (rank != nullptr && cluster.on_gpus) put_field(facts, "path", rank->path);
    if (facts.size() > 1) symptom.evidence["facts"].push_back(facts);
  }
}

void append_sentence(std::string& text, const std::string& sentence) {
  if (!text.empty()) text += text.ends_with('.') ? " " : ". ";
  text += sentence;
}

// The cause's action replaces the symptom's, which could only guess.
void name_cause(Finding& symptom, const std::string& id, const std::string& sentence,
                const std::string& action) {
  symptom.evidence["cause"] = symptom.symptom.cause = id;
  append_sentence(symptom.summary, sentence);
  symptom.action = action;
}

bool names_node(const Finding& finding, const std::string& node) {
  return std::ranges::count(finding.suspects, node, &Suspect::node) > 0;
}

// A mere warning about one end of a path is not enough to move the blame to that end.
bool proves(const RuleFinding& fault, const Finding& symptom) {
  if ((fault.rule->traits & kCoincidence) != 0) return false;
  return blames_node(symptom) || fault.finding.severity == Severity::kFail || fault.is_shared();
}

// The facts say better where the fault is: at one end of a path, in a NIC that the rank could not
// use, or in what many nodes share.
void relocate(Finding& symptom, const RuleFinding& cause) {
  const Finding& found = cause.finding;
  const bool other_nic = symptom.scope == Scope::kNic && found.scope == Scope::kNic &&
                         !symptom.suspects.empty() &&
                         symptom.suspects[0].nic != found.suspects[0].nic;
  if (blames_node(symptom) && !other_nic && (!cause.is_shared() || found.suspects.size() == 1))
    return;
  if (!symptom.suspects.empty()) symptom.evidence["seen_at"] = symptom.suspects;
  symptom.suspects = found.suspects;
  symptom.scope = found.scope;
  symptom.direction.reset();
  symptom.groups.reset();
}

// A fault stays a finding of its own unless the symptom blames every machine that it names.
void absorb(Finding& symptom, RuleFinding& fault, bool is_cause, Json& rules) {
  const Finding& found = fault.finding;
  if (!is_cause) append_sentence(symptom.summary, "Also: " + found.summary);
  rules[found.id] = found.evidence;
  const auto is_blamed = [&](const Suspect& part) {
    return blames_node(symptom) && names_node(symptom, part.node);
  };
  if (!is_cause && !std::ranges::all_of(found.suspects, is_blamed)) return;
  fault.absorbed = true;
  symptom.severity = std::max(symptom.severity, found.severity);
  if (found.severity == Severity::kFail && takes_node_out(found.remedy))
    symptom.remedy = found.remedy;
  if (!is_cause) append_sentence(symptom.action, found.action);
}

// Adds a symptom to the earlier one with the same cause.
void merge(Finding& first, const Finding& next, size_t cluster_nodes) {
  first.severity = std::max(first.severity, next.severity);
  Json& others = first.evidence["other_symptoms"];
  if (others.size() < kMostDescribed * 4) others.push_back(next.summary);
  if (first.suspects == next.suspects || first.suspects.empty()) return;
  const bool both_blame = blames_node(first) && blames_node(next);
  for (const Suspect& suspect : next.suspects) {
    if (std::ranges::count(first.suspects, suspect) == 0) first.suspects.push_back(suspect);
  }
  first.scope = both_blame ? Scope::kNode : Scope::kCluster;
  if (first.suspects.size() * 2 > cluster_nodes) {
    std::set<std::string_view> nodes;
    for (const Suspect& suspect : first.suspects) nodes.insert(suspect.node);
    if (nodes.size() > 1 && nodes.size() * 2 > cluster_nodes) first.scope = Scope::kCluster;
  }
  if (first.scope == Scope::kCluster) first.suspects.clear();
  first.direction.reset();
  first.groups.reset();
}

std::pair<const Cause*, std::string> find_cause(const CauseContext& facts, bool has_proof) {
  if (facts.cured_by.empty() && facts.text.empty() && facts.finding.kind != Kind::kSlow) return {};
  for (const Cause& cause : all_causes()) {
    if (has_proof && cause.weight >= CauseWeight::kOtherwise) continue;
    if (auto sentence = cause.test(facts)) return {&cause, *sentence};
  }
  return {};
}

class CauseAttacher {
 public:
  explicit CauseAttacher(const Report& report) : cluster_(report) {
    for (Finding& finding : apply_rules(cluster_)) {
      const Rule* rule = find_rule(finding.id);
      faults_.push_back({std::move(finding), rule});
    }
    for (RuleFinding& fault : faults_) {
      if (fault.finding.suspects.empty()) everywhere_.push_back(&fault);
      for (const Suspect& suspect : fault.finding.suspects) {
        auto& here = by_node_[suspect.node];
        if (here.empty() || here.back() != &fault) here.push_back(&fault);
      }
    }
  }

  void add(Finding symptom) {
    std::vector<RuleFinding*> faults = faults_behind(symptom);
    const auto proof =
        std::ranges::find_if(faults, [&](auto* one) { return proves(*one, symptom); });
    RuleFinding* leading = proof == faults.end() ? nullptr : *proof;
    const auto [cause, sentence] = find_cause(CauseContext(cluster_, symptom), leading != nullptr);
    attach_facts(cluster_, symptom);

    const void* shared_cause = leading;
    if (cause != nullptr) {
      const bool is_rule = cause->action == nullptr;
      std::string action = cause->weight == CauseWeight::kHint ? symptom.action : "";
      append_sentence(action, is_rule ? find_rule(cause->id)->type.action : cause->action);
      if (cause->weight != CauseWeight::kHint || !blames_node(symptom)) {
        symptom.remedy = is_rule ? find_rule(cause->id)->type.remedy : cause->remedy;
      }
      name_cause(symptom, cause->id, sentence, action);
      if (cause->test == setting_at_fault) symptom.kind = Kind::kConfig;
      leading = is_rule ? fault_named(cause->id, symptom) : nullptr;
      shared_cause =
          cause->weight == CauseWeight::kShared ? static_cast<const void*>(cause) : leading;
    } else if (leading != nullptr) {
      name_cause(symptom, leading->finding.id, leading->finding.summary, leading->finding.action);
      symptom.remedy = leading->finding.remedy;
      if ((leading->rule->traits & kNotTheHardware) != 0) symptom.kind = Kind::kConfig;
    }
    Json rules = Json::object();
    if (leading != nullptr) {
      relocate(symptom, *leading);
      absorb(symptom, *leading, /*is_cause=*/true, rules);
    }
    for (RuleFinding* fault : faults) {
      if (fault != leading) absorb(symptom, *fault, /*is_cause=*/false, rules);
    }

    const auto [earlier, is_new] = by_cause_.emplace(shared_cause, findings_.size());
    const bool stands_alone = shared_cause == nullptr || is_new;
    Finding& holder = stands_alone ? symptom : findings_[earlier->second];
    if (!rules.empty()) holder.evidence["rules"].update(rules);
    if (!stands_alone) return merge(holder, symptom, cluster_.nodes.size());
    findings_.push_back(std::move(symptom));
  }

  std::vector<Finding> finish() {
    for (RuleFinding& fault : faults_) {
      if (!fault.absorbed) findings_.push_back(std::move(fault.finding));
    }
    return std::move(findings_);
  }

 private:
  std::vector<RuleFinding*> faults_at(const Finding& symptom) {
    std::vector<RuleFinding*> found;
    // One node's fault does not explain a whole rail.
    if (!blames_node(symptom) && symptom.suspects.size() > 2) return found;
    for (const Suspect& suspect : symptom.suspects) {
      for (RuleFinding* fault : by_node_[suspect.node]) {
        const auto is_here = [&](const Suspect& part) {
          return same_place(cluster_, suspect, part);
        };
        if (std::ranges::any_of(fault->finding.suspects, is_here) &&
            std::ranges::count(found, fault) == 0) {
          found.push_back(fault);
        }
      }
    }
    return found;
  }

  RuleFinding* fault_named(const char* id, const Finding& symptom) {
    for (const auto& faults : {faults_at(symptom), everywhere_}) {
      for (RuleFinding* fault : faults) {
        if (fault->finding.id == id) return fault;
      }
    }
    return nullptr;
  }

  // The worst first.
  std::vector<RuleFinding*> faults_behind(const Finding& symptom) {
    std::vector<RuleFinding*> found = faults_at(symptom);
    // What all nodes share cannot be why one is slower than the rest, though it can stop any.
    for (RuleFinding* fault : everywhere_) {
      const bool stops_any =
          fault->finding.severity == Severity::kFail && symptom.kind != Kind::kSlow;
      if (symptom.scope == Scope::kCluster || stops_any) found.push_back(fault);
    }
    std::erase_if(found, [&](const RuleFinding* fault) {
      const bool is_remark = fault->finding.severity == Severity::kInfo &&
                             (fault->rule->traits & kNotTheHardware) == 0;
      return is_remark || (fault->rule->explains & kind_to_explain(symptom)) == 0;
    });
    std::ranges::stable_sort(found, std::greater(),
                             [](const RuleFinding* one) { return one->finding.severity; });
    return found;
  }

  const ClusterFacts cluster_;
  std::vector<RuleFinding> faults_;
  std::vector<RuleFinding*> everywhere_;
  std::unordered_map<std::string, std::vector<RuleFinding*>> by_node_;
  std::map<const void*, size_t> by_cause_;  // a Cause or a Fault, and the finding that names it
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> attach_causes(const Report& report, std::vector<Finding> symptoms) {
  CauseAttacher explainer(report);
  for (Finding& symptom : symptoms) explainer.add(std::move(symptom));
  return explainer.finish();
}

}  // namespace diag::rules
