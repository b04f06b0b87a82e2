#include <algorithm>

#include "base/text.hpp"
#include "report/verdict.hpp"
#include "rules/machine/floors.hpp"
#include "rules/machine/hardware.hpp"
#include "rules/machine/version.hpp"
#include "topology/topology.hpp"

namespace diag::rules {
namespace {

using UnreadFacts = std::map<std::string, std::vector<std::string>>;  // fact -> nodes

Finding cluster_differs(const std::string& id, const std::string& found,
                        const std::string& expected, const MachineType& type,
                        FindingDetails details = {}) {
  details.kind = Kind::kConfig;
  details.summary = fmt::format("The cluster has {}, where machine type {} expects {}", found,
                                type.name, expected);
  details.evidence = {{"found", found}, {"expected", expected}};
  Finding finding = make_finding(id, std::move(details));
  finding.remedy = Remedy::kFixConfig;
  return finding;
}

Finding node_differs(const Shortfall& shortfall, const MachineType& type) {
  Finding finding = make_finding(
      shortfall.id, {.scope = shortfall.scope,
                     .suspects = shortfall.suspects,
                     .summary = fmt::format("{} has {}, where machine type {} expects {}",
                                            shortfall.suspects[0].node, shortfall.found, type.name,
                                            shortfall.expected),
                     .evidence = {{"found", shortfall.found}, {"expected", shortfall.expected}},
                     .action = shortfall.withheld});
  if (shortfall.withheld) {
    finding.kind = Kind::kConfig;
    finding.remedy = Remedy::kFixConfig;
  }
  return finding;
}

Finding most_nodes_differ(const std::vector<Shortfall>& shortfalls, const MachineType& type,
                          size_t cluster_nodes) {
  const Shortfall& first = shortfalls.front();
  std::vector<std::string> nodes;
  nodes.reserve(shortfalls.size());
  for (const Shortfall& shortfall : shortfalls) nodes.push_back(shortfall.suspects[0].node);
  const size_t alike = std::ranges::count(shortfalls, first.found, &Shortfall::found);
  std::string found = first.found + (alike == cluster_nodes
                                         ? " on each node"
                                         : fmt::format(" on {} of {} nodes", alike, cluster_nodes));
  if (alike < nodes.size())
    found += fmt::format(", and a like shortfall on {} more", nodes.size() - alike);
  return cluster_differs(first.id, found, first.expected, type,
                         {.nodes = nodes,
                          .action = "No node stands out. Check the machine type, and what the job "
                                    "asked for, before the hardware."});
}

// The suspects of the faults that already fail the run, by node.
using KnownFaults = std::map<std::string, std::vector<Suspect>>;

KnownFaults known_faults(const Report& report) {
  KnownFaults faults;
  for (const Finding& finding : report.findings) {
    if (finding.id.starts_with("machine_") || finding.severity != Severity::kFail) continue;
    if (!blames_node(finding)) continue;
    for (const Suspect& suspect : finding.suspects) faults[suspect.node].push_back(suspect);
  }
  return faults;
}

bool is_known(const Suspect& suspect, const KnownFaults& faults) {
  const auto found = faults.find(suspect.node);
  if (found == faults.end()) return false;
  return std::any_of(found->second.begin(), found->second.end(), [&](const Suspect& known) {
    if (suspect.nic) return known.nic == suspect.nic;
    if (suspect.gpu) return known.gpu == suspect.gpu;
    return !known.nic && !known.gpu;
  });
}

void check_hardware(const MachineType& type, const Report& report, const KnownFaults& faults,
                    std::vector<Finding>& findings, UnreadFacts& unread) {
  std::map<std::pair<std::string, bool>, std::vector<Shortfall>> alike;
  size_t silent = 0;
  for (const Node& node : report.nodes) {
    NodeComparison comparison = compare_hardware(type, node);
    for (Shortfall& shortfall : comparison.shortfalls) {
      alike[{shortfall.id, !shortfall.withheld}].push_back(std::move(shortfall));
    }
    if (comparison.shortfalls.empty() && !comparison.unread.empty()) ++silent;
    if (faults.contains(node.name)) continue;
    for (const std::string& fact : comparison.unread) unread[fact].push_back(node.name);
  }
  for (auto& entry : alike) {
    std::vector<Shortfall>& shortfalls = entry.second;
    // With few nodes that have what is expected, the file or the job is the likelier to be wrong.
    const size_t compared = report.nodes.size() - silent;
    if (shortfalls.size() == compared || is_widespread(shortfalls.size(), compared)) {
      findings.push_back(most_nodes_differ(shortfalls, type, report.nodes.size()));
      continue;
    }
    for (Shortfall& shortfall : shortfalls) {
      std::erase_if(shortfall.suspects, [&](const Suspect& s) { return is_known(s, faults); });
      if (!shortfall.suspects.empty()) findings.push_back(node_differs(shortfall, type));
    }
  }
}

// A GPU that is there but has no rank was not tested.
void check_ranks(const MachineType& type, const Report& report, std::vector<Finding>& findings) {
  if (!type.gpus || !type.gpus->count || report.ranks.empty()) return;
  const topology::Topology topology(report);
  int most = 0;
  for (const auto& node : topology.nodes()) most = std::max<int>(most, node.ranks.size());
  const auto is_count = [](const Finding& finding) { return finding.id == "machine_gpu_count"; };
  if (most >= *type.gpus->count || std::any_of(findings.begin(), findings.end(), is_count)) return;
  findings.push_back(cluster_differs("machine_rank_count",
                                     fmt::format("at most {} ranks on a node", most),
                                     fmt::format("{} GPUs", *type.gpus->count), type));
}

void check_nccl(const MachineType& type, const Report& report, std::vector<Finding>& findings,
                UnreadFacts& unread) {
  if (!type.nccl_version && !type.minimum_nccl_version) return;
  if (report.run.backend == BackendKind::kRccl || report.ranks.empty()) return;
  std::set<std::string> versions;
  for (const Rank& rank : report.ranks) {
    if (rank.device.library_version) versions.insert(*rank.device.library_version);
  }
  if (versions.empty() && !report.run.libraries.empty()) {
    versions.insert(report.run.libraries[0].version);
  }
  if (versions.empty()) unread.try_emplace("NCCL version");
  const auto minimum = parse_nccl_version(type.minimum_nccl_version.value_or(""));
  for (const std::string& version : versions) {
    const auto numbers = parse_nccl_version(version);
    if (!numbers) {
      unread.try_emplace("NCCL version");
    } else if (minimum && *numbers < *minimum) {
      findings.push_back(cluster_differs(
          "machine_nccl_version", "NCCL " + version, *type.minimum_nccl_version + " or later", type,
          {.severity = Severity::kFail, .action = "Use a later NCCL."}));
    } else if (type.nccl_version && numbers != parse_nccl_version(*type.nccl_version)) {
      findings.push_back(
          cluster_differs("machine_nccl_version", "NCCL " + version, *type.nccl_version, type));
    }
  }
}

Finding unverified(const MachineType& type, const UnreadFacts& unread) {
  std::vector<std::string> facts;
  for (const auto& entry : unread) facts.push_back(entry.first);
  return make_finding(
      "machine_unverified",
      {.summary = fmt::format("Could not be read, so not checked against machine type {}: {}",
                              type.name, join(facts)),
       .evidence = {{"unread", unread}}});
}

}  // namespace

std::vector<Finding> check_machine_type(const MachineType& type, const Report& report) {
  std::vector<Finding> findings;
  if (type.architecture && type.architecture != kProgramArchitecture) {
    findings.push_back(cluster_differs("machine_architecture",
                                       name_of(kProgramArchitecture) + " processors",
                                       name_of(*type.architecture), type));
  }
  if (type.gpus && report.run.backend == BackendKind::kCpu) {
    findings.push_back(
        cluster_differs("machine_backend", "run on the cpu backend", "a test of its GPUs", type));
    return findings;
  }

  const KnownFaults faults = known_faults(report);
  UnreadFacts unread;
  check_hardware(type, report, faults, findings, unread);
  check_ranks(type, report, findings);
  check_nccl(type, report, findings, unread);
  if (report.nodes.empty() && report.run.finished) unread.try_emplace("hardware");
  if (!unread.empty()) findings.push_back(unverified(type, unread));

  std::set<std::string> blamed;
  for (const auto& entry : faults) blamed.insert(entry.first);
  for (const Finding& finding : findings) {
    for (const Suspect& suspect : finding.suspects) blamed.insert(suspect.node);
  }
  for (Finding& finding : check_floors(type, report, blamed))
    findings.push_back(std::move(finding));
  return findings;
}

std::optional<Gap> unverified_hardware(const MachineType& type, const Report& report) {
  if (type.gpus && report.run.backend == BackendKind::kCpu) return std::nullopt;
  std::set<std::string> facts;
  std::vector<std::string> nodes;
  for (const Node& node : report.nodes) {
    const std::set<std::string> unread = compare_hardware(type, node).unread;
    facts.insert(unread.begin(), unread.end());
    if (!unread.empty()) nodes.push_back(node.name);
  }
  if (nodes.empty()) return std::nullopt;
  return Gap{.what = fmt::format("{} against machine type {}", join_some(nodes), type.name),
             .reason = "could not read: " + join({facts.begin(), facts.end()}),
             .nodes = nodes,
             .verdict = Verdict::kIncomplete};
}

}  // namespace diag::rules
