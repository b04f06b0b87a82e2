#include "stall/process_failures.hpp"

#include "base/text.hpp"

namespace diag::stall {
namespace {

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

Finding describe_node(const std::vector<RankStatus>& faults, const Attribution& attribution,
                      size_t ranks_on_node, const std::vector<Rank>& ranks) {
  // A host's processes do not die in any set order, so a lost agent outranks its worker's death.
  const auto weight = [](const RankStatus& one) {
    return one.reply.outcome == worker::Outcome::kLost
               ? 2
               : one.reply.outcome == worker::Outcome::kUnkillable;
  };
  const RankStatus& main = *std::ranges::max_element(faults, {}, weight);
  std::vector<int> faulty;
  for (const RankStatus& one : faults) {
    if (std::ranges::count(faulty, one.rank) == 0) faulty.push_back(one.rank);
  }
  std::ranges::sort(faulty);
  const bool lost = main.reply.outcome == worker::Outcome::kLost;
  const bool whole = faulty.size() > 1 || (ranks_on_node == 1 && lost);
  const bool host = lost && faulty.size() == ranks_on_node;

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
  finding.symptom.worth_retrying = main.reply.outcome != worker::Outcome::kFrozen;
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

// Every other node falling silent at once is far likelier the listener's own cable.
Finding coordinator_cut_off(const std::string& node, size_t others) {
  return make_finding(
      "coordinator_cut_off",
      {.scope = Scope::kNode,
       .suspects = {{node}},
       .summary =
           fmt::format("{}, which coordinates, lost touch with all {} other nodes", node, others)});
}

// What fails alike on every node comes from the image, the options or the settings.
Finding everywhere(std::vector<Finding> findings) {
  Finding merged = findings.front();
  merged.scope = Scope::kCluster;
  merged.remedy = Remedy::kFixConfig;
  merged.suspects.clear();
  for (const Finding& one : findings) merged.suspects.push_back({one.suspects[0].node});
  merged.summary = fmt::format("All {} nodes fail alike. {}", findings.size(), merged.summary);
  return merged;
}

}  // namespace

void ProcessFailures::add(const RankStatus& status) {
  auto& ranks = nodes_[status.node].ranks;
  const bool known = std::ranges::any_of(ranks, [&](const RankStatus& earlier) {
    return earlier.rank == status.rank && earlier.reply.outcome == status.reply.outcome;
  });
  if (!known) ranks.push_back(status);
}

void ProcessFailures::add_attribution(const std::string& node, const Attribution& attribution) {
  Attribution& kept = nodes_.at(node).attribution;
  if (kept.ranks_waiting == 0) kept = attribution;
}

std::vector<Finding> ProcessFailures::findings(const topology::Topology& topology,
                                               const std::vector<Rank>& ranks) const {
  if (nodes_.empty()) return {};
  std::vector<Finding> findings;
  findings.reserve(nodes_.size());
  for (const auto& [node, faults] : nodes_) {
    findings.push_back(
        describe_node(faults.ranks, faults.attribution, topology.ranks_on(node).size(), ranks));
  }
  const auto error_of = [](const Finding& finding) { return finding.symptom.error; };
  const size_t silent = std::ranges::count_if(
      findings, [&](const Finding& finding) { return error_of(finding) == kSilence; });
  if (silent >= 2 && silent + 1 == topology.nodes().size()) {
    return {coordinator_cut_off(ranks.at(0).node, silent)};
  }
  const bool alike = std::ranges::all_of(findings, [&](const Finding& finding) {
    return finding.id == findings[0].id && error_of(finding) == error_of(findings[0]);
  });
  if (alike && findings.size() >= 2 && findings.size() == topology.nodes().size()) {
    return {everywhere(std::move(findings))};
  }
  return findings;
}

}  // namespace diag::stall
