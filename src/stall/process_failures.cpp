#include "stall/process_failures.hpp"

#include "base/text.hpp"
#include "report/verdict.hpp"
#include "stall/blame.hpp"

namespace diag::stall {
namespace {

// Heartbeats are at most this far apart, so hosts that are cut off together seem so within it.
constexpr double kSilenceSkew_s = 1;

Finding describe_fault(const worker::Reply& reply, const std::string& who) {
  const std::string phase = name_of(reply.progress.phase);
  if (reply.outcome == worker::Outcome::kLost) {
    return make_finding("process_lost", {.summary = fmt::format("{} {}", who, reply.error)});
  }
  if (reply.outcome == worker::Outcome::kDied) {
    return make_finding("worker_died",
                        {.summary = fmt::format("The worker of {} died with {} (phase: {})", who,
                                                reply.error, phase)});
  }
  if (reply.outcome == worker::Outcome::kUnkillable) {
    return make_finding(
        "worker_unkillable",
        {.summary = fmt::format("The worker of {} cannot be killed (phase: {})", who, phase)});
  }
  if (reply.outcome == worker::Outcome::kFrozen) {
    return make_finding("worker_frozen",
                        {.summary = fmt::format("The worker of {} is frozen: {} (phase: {})", who,
                                                reply.error, phase)});
  }
  if (reply.error_kind == backend::ErrorKind::kSetup) {
    return make_finding(
        "worker_setup",
        {.summary = fmt::format("The worker of {} could not be set up: {}", who, reply.error)});
  }
  if (reply.error_kind == backend::ErrorKind::kDevice) {
    return make_finding("worker_gpu_error",
                        {.summary = fmt::format("The GPU of {} failed: {}", who, reply.error)});
  }
  return make_finding(
      "worker_stuck",
      {.summary = fmt::format("The worker of {} was stuck for {:.1f} s, waiting for no other "
                              "node (phase: {})",
                              who, reply.progress.waited_s, phase)});
}

std::vector<int> ranks_among(const std::vector<RankStatus>& faults) {
  std::set<int> ranks;
  for (const RankStatus& one : faults) ranks.insert(one.rank);
  return {ranks.begin(), ranks.end()};
}

// `main` is the one of `faults` that speaks for them.
Finding describe_node(const std::vector<RankStatus>& faults, const RankStatus& main, bool host,
                      const Attribution& attribution, const std::vector<Rank>& ranks) {
  const std::vector<int> faulty = ranks_among(faults);
  const bool lost = main.reply.outcome == worker::Outcome::kLost;
  const bool whole = faulty.size() > 1 || host;
  Finding finding = describe_fault(
      main.reply, host ? "Node " + main.node
                       : fmt::format("{} {} on {}", lost ? "Rank" : "rank", main.rank, main.node));
  if (faulty.size() > 1 && !host) {
    finding.summary += fmt::format("; {} of the node's ranks failed", faulty.size());
  }
  finding.scope = whole                             ? Scope::kNode
                  : finding.kind == Kind::kHardware ? Scope::kGpu
                                                    : Scope::kRank;
  finding.suspects = {whole ? Suspect{main.node}
                            : Suspect{main.node, main.rank, {}, ranks.at(main.rank).device.pci}};
  finding.symptom = attribution.symptom();
  if (!main.reply.error.empty()) finding.symptom.error = main.reply.error;
  // A process that was stopped has nothing to do with NCCL's features.
  finding.symptom.worth_retrying =
      main.reply.outcome != worker::Outcome::kFrozen && !main.reply.killed;
  Json evidence = attribution.evidence;
  evidence.erase("first_error");
  if (!main.reply.error.empty()) evidence["error"] = main.reply.error;
  evidence["ranks"] = faulty;
  if (!lost) evidence["phase"] = name_of(main.reply.progress.phase);
  if (!main.reply.last_output.empty()) evidence["last_output"] = main.reply.last_output;
  if (!main.reply.interconnect.is_null()) evidence["interconnect"] = main.reply.interconnect;
  finding.evidence = std::move(evidence);
  return finding;
}

// What the kernel or the driver says needs no retest.
bool is_fact(const RankStatus& one) {
  return one.reply.outcome == worker::Outcome::kUnkillable ||
         one.reply.error_kind == backend::ErrorKind::kDevice;
}

Finding describe_workers(const NodeFailures& node, const std::vector<Rank>& ranks) {
  const RankStatus& main = *std::ranges::max_element(node.workers, {}, is_fact);
  Finding finding = describe_node(node.workers, main, false, node.attribution, ranks);
  if (is_fact(main) || !takes_node_out(finding.remedy)) return finding;
  if (node.recurred) {
    finding.evidence["recurred"] = *node.recurred;
    finding.summary += *node.recurred ? ". So did a fresh one" : ". A fresh one worked";
  }
  return node.recurred.value_or(false) ? finding : seen_once(std::move(finding));
}

const RankStatus* lost_by(const NodeFailures& node, std::string_view how) {
  const auto found = std::ranges::find_if(
      node.lost, [&](const RankStatus& one) { return one.reply.error == how; });
  return found == node.lost.end() ? nullptr : &*found;
}

Finding describe_lost(const NodeFailures& node, size_t ranks_on_node,
                      const std::vector<Rank>& ranks) {
  const bool host = node.lost.size() == ranks_on_node;
  const RankStatus* terminated = lost_by(node, kTermination);
  Finding finding = describe_node(node.lost, terminated != nullptr ? *terminated : node.lost[0],
                                  host, node.attribution, ranks);
  if (terminated != nullptr) {
    finding.remedy = Remedy::kRerun;
    finding.action = "Find who sent the signal, such as the scheduler or a user, and run again.";
    return finding;
  }
  if (lost_by(node, kAbsence) != nullptr) {
    finding.remedy = Remedy::kRerun;
    finding.action =
        "The host had answered MPI. Check that no firewall keeps it from rank 0's TCP ports, and "
        "run again.";
    return finding;
  }
  // Where a host's only rank closes its connection, one process has died and the kernel answers.
  const bool stayed_lost = host && (ranks_on_node > 1 || lost_by(node, kSilence) != nullptr);
  return stayed_lost ? finding : seen_once(std::move(finding));
}

// The hosts that fell silent together, if the network is as likely a cause as they are: they are
// most of the nodes, or only the listener is left.
std::vector<std::string> cut_off_hosts(const std::map<std::string, NodeFailures>& nodes,
                                       const topology::Topology& topology) {
  size_t answering = topology.nodes().size();
  std::vector<const RankStatus*> silences;
  for (const auto& [name, node] : nodes) {
    if (node.lost.size() < topology.ranks_on(name).size()) continue;
    --answering;
    if (const RankStatus* silence = lost_by(node, kSilence)) silences.push_back(silence);
  }
  if (silences.empty()) return {};
  const RankStatus& last = **std::ranges::max_element(silences, {}, &RankStatus::time_s);
  const double outage_s = last.time_s - last.reply.progress.waited_s;
  std::vector<std::string> hosts;
  for (const RankStatus* silence : silences) {
    // One that had been given up before then was lost while the rest answered.
    if (silence->time_s + kSilenceSkew_s >= outage_s) hosts.push_back(silence->node);
  }
  if (answering > 1 && !is_widespread(hosts.size(), topology.nodes().size())) return {};
  return hosts;
}

Finding describe_outage(const std::vector<std::string>& hosts, const topology::Topology& topology) {
  const auto& nodes = topology.nodes();
  if (nodes.size() == 2 && hosts.size() == 1) {
    const std::string& other = nodes[nodes[0].name == hosts[0] ? 1 : 0].name;
    return make_finding(
        "coordinator_cut_off",
        {.scope = Scope::kPath,
         .suspects = {{hosts[0]}, {other}},
         .summary = fmt::format("{} lost touch with {}, and no third node shows which is at fault",
                                other, hosts[0])});
  }
  return make_finding("coordinator_cut_off",
                      {.nodes = hosts,
                       .summary = fmt::format("{} of {} nodes went silent at once: {}",
                                              hosts.size(), nodes.size(), join_some(hosts))});
}

bool has_one_cause(const std::vector<Finding>& alike, size_t nodes) {
  // A library's bug that strikes one side of each pair reaches just half of the nodes.
  const bool in_library = alike[0].id == "worker_died" || alike[0].id == "worker_stuck";
  return is_widespread(alike.size(), in_library ? nodes - 1 : nodes);
}

std::vector<Finding> merge_alike(const std::vector<Finding>& findings, size_t nodes) {
  const auto likeness = [](const Finding& one) {
    // The text of a hang only says how long it was.
    return one.id + (one.kind == Kind::kHang ? "" : one.symptom.error.value_or(""));
  };
  std::map<std::string, std::vector<Finding>> groups;
  for (const Finding& finding : findings) groups[likeness(finding)].push_back(finding);
  std::vector<Finding> merged;
  for (const Finding& finding : findings) {
    const std::vector<Finding>& alike = groups[likeness(finding)];
    if (!has_one_cause(alike, nodes)) {
      merged.push_back(finding);
    } else if (finding.suspects == alike[0].suspects) {
      merged.push_back(with_one_cause(
          alike, nodes, finding.kind == Kind::kLost ? Remedy::kRerun : Remedy::kFixConfig));
    }
  }
  return merged;
}

}  // namespace

worker::Reply lost_reply(std::string_view how, double silent_s) {
  return {.outcome = worker::Outcome::kLost,
          .error = std::string(how),
          .progress = {.waited_s = silent_s}};
}

void ProcessFailures::add(const RankStatus& status) {
  NodeFailures& node = nodes_[status.node];
  auto& ranks = status.reply.outcome == worker::Outcome::kLost ? node.lost : node.workers;
  const bool known = std::ranges::any_of(ranks, [&](const RankStatus& earlier) {
    return earlier.rank == status.rank && earlier.reply.outcome == status.reply.outcome;
  });
  if (!known) ranks.push_back(status);
}

void ProcessFailures::add_attribution(const std::string& node, const Attribution& attribution) {
  Attribution& kept = nodes_.at(node).attribution;
  if (kept.ranks_waiting == 0) kept = attribution;
}

std::vector<int> ProcessFailures::failed_workers(const std::string& node) const {
  return blames(node) ? ranks_among(nodes_.at(node).workers) : std::vector<int>();
}

std::vector<Finding> ProcessFailures::findings(const topology::Topology& topology,
                                               const std::vector<Rank>& ranks) const {
  const std::vector<std::string> cut_off = cut_off_hosts(nodes_, topology);
  std::vector<Finding> findings;
  for (const auto& [name, node] : nodes_) {
    const bool lost = !node.lost.empty() && !std::ranges::binary_search(cut_off, name);
    if (lost) findings.push_back(describe_lost(node, topology.ranks_on(name).size(), ranks));
    if (node.workers.empty()) continue;
    Finding workers = describe_workers(node, ranks);
    // A host's processes do not die in any set order, so a worker's may be part of the loss.
    if (!lost || workers.remedy != Remedy::kRerun) findings.push_back(std::move(workers));
  }
  findings = merge_alike(findings, topology.nodes().size());
  if (!cut_off.empty()) findings.push_back(describe_outage(cut_off, topology));
  return findings;
}

}  // namespace diag::stall
