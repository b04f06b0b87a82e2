#include "launch/orphans.hpp"

#include "bootstrap/launcher_protocol.hpp"
#include "report/verdict.hpp"
#include "stall/blame.hpp"
#include "stall/process_failures.hpp"

namespace diag::launch {
namespace {

bool is_about(const Finding& finding, const std::string& node) {
  if (finding.nodes) return std::ranges::count(*finding.nodes, node) > 0;
  return blames_node(finding) && finding.suspects[0].node == node;
}

void add_process_finding(Report& report, Finding finding) {
  if (blames_node(finding)) {
    const std::string& node = finding.suspects[0].node;
    const auto is_known = [&](const Finding& known) {
      return is_about(known, node) && (known.id == finding.id || known.kind == Kind::kLost);
    };
    if (finding.kind != Kind::kLost && std::ranges::any_of(report.findings, is_known)) return;
    // What rank 0 saw of a loss as it began, such as a worker's death, is the same fault.
    std::erase_if(report.findings, [&](const Finding& known) {
      const bool unconfirmed_crash = known.kind == Kind::kCrash && known.remedy == Remedy::kRerun;
      return finding.kind == Kind::kLost && blames_node(known) && is_about(known, node) &&
             (known.kind == Kind::kLost || unconfirmed_crash);
    });
  }
  report.findings.push_back(std::move(finding));
}

}  // namespace

bool Orphans::hear(const std::string& line) {
  const size_t at = line.find(bootstrap::kOrphanMarker);
  if (at == std::string::npos) return false;
  const Json said = Json::parse(line.substr(at + bootstrap::kOrphanMarker.size()), nullptr, false);
  if (!said.is_object()) return true;
  Word& word = words_[said.at("rank").get<int>()];
  word.final = said.at("final").get<bool>();
  if (said.contains("worker")) word.worker = said["worker"].get<worker::Reply>();
  silence_ = said.at("silent").get<bool>();
  return true;
}

bool Orphans::all_spoke(const Report& report) const {
  std::set<std::string> hopeless = lost_nodes(report.findings);
  // They have had as long to speak as rank 0 has been silent.
  if (silence_) hopeless.insert(report.ranks.at(0).node);
  return std::ranges::all_of(report.ranks, [&](const Rank& rank) {
    const auto word = words_.find(rank.rank);
    return word != words_.end() ? word->second.final
                                : rank.rank == 0 || hopeless.contains(rank.node);
  });
}

void Orphans::forget_unfinished() {
  std::erase_if(words_, [](const auto& one) { return !one.second.final && !one.second.worker; });
}

void Orphans::complete(Report& report) const {
  const topology::Topology topology(report);
  const std::string& first = report.ranks.at(0).node;
  std::set<std::string> known = lost_nodes(report.findings);
  known.erase(first);
  const auto is_absent = [&](int rank) { return rank == 0 || !words_.contains(rank); };
  const size_t absent_hosts = std::ranges::count_if(topology.nodes(), [&](const auto& node) {
    return !known.contains(node.name) && std::ranges::all_of(node.ranks, is_absent);
  });
  const bool outage = is_widespread(absent_hosts, topology.nodes().size());

  stall::ProcessFailures failures;
  for (const Rank& rank : report.ranks) {
    if (known.contains(rank.node)) continue;
    if (is_absent(rank.rank)) {
      const bool silent = silence_ && (rank.node == first || outage);
      failures.add({rank.rank, rank.node, 0,
                    stall::lost_reply(silent ? stall::kSilence : stall::kNoGoodbye)});
    } else if (const auto& trouble = words_.at(rank.rank).worker) {
      failures.add({rank.rank, rank.node, 0, *trouble});
    }
  }
  for (Finding& finding : failures.findings(topology, report.ranks)) {
    if (finding.id == "process_lost" && is_about(finding, first)) {
      finding.id = "launch_coordinator_lost";
    }
    add_process_finding(report, std::move(finding));
  }
}

void add_lost_daemon(Report& report, const std::string& node) {
  const Finding finding =
      make_finding("launch_daemon_lost", {.scope = Scope::kNode,
                                          .suspects = {{node}},
                                          .summary = "mpirun lost its daemon on " + node});
  // Before its ranks have started, or with just one, little shows that the host itself is gone.
  const bool whole_host = std::ranges::count(report.ranks, node, &Rank::node) > 1;
  add_process_finding(report, whole_host ? finding : stall::seen_once(finding));
}

std::set<std::string> lost_nodes(const std::vector<Finding>& findings) {
  std::set<std::string> nodes;
  for (const Finding& finding : findings) {
    if (finding.kind != Kind::kLost) continue;
    if (finding.nodes) nodes.insert(finding.nodes->begin(), finding.nodes->end());
    // A path's first end is the one that went silent.
    if (!finding.suspects.empty()) nodes.insert(finding.suspects[0].node);
  }
  return nodes;
}

}  // namespace diag::launch
