#include "run/outcomes.hpp"

#include "base/text.hpp"

namespace diag {
namespace {

// What never left a node is that node's doing.
void blame_if_on_one_node(const Job& job, const Team& team, Finding& finding) {
  const std::string& node = job.report.ranks[team.ranks[0]].node;
  if (std::ranges::all_of(team.ranks,
                          [&](int rank) { return job.report.ranks[rank].node == node; })) {
    finding.scope = Scope::kNode;
    finding.suspects = {{node}};
  }
}

}  // namespace

std::optional<Finding> corruption_finding(const Job& job, const Team& team) {
  const auto corruptions = corruptions_of(team);
  if (corruptions.empty()) return std::nullopt;
  const Corruption& first = corruptions.front();
  const Rank& receiver = job.report.ranks[first.rank];
  const Collective collective = team.spec.collective;
  Finding finding{
      .id = "collective_wrong_data",
      .kind = Kind::kCorruption,
      .summary = fmt::format(
          "{} of {} gave wrong data on {} of {} ranks: rank {} on {} holds {} at "
          "byte {}, where {} is right",
          name_of(collective), format_bytes(team.spec.bytes), corruptions.size(), team.ranks.size(),
          first.rank, receiver.node, first.actual, first.offset_bytes, first.expected),
      .evidence = {{"collective", name_of(collective)},
                   {"bytes", team.spec.bytes},
                   {"type", name_of(team.spec.type)},
                   {"rank", first.rank},
                   {"offset_bytes", first.offset_bytes},
                   {"expected", first.expected},
                   {"actual", first.actual},
                   {"wrong", first.wrong},
                   {"ranks_with_wrong_data", corruptions.size()}},
      .action = "Do not train on these GPUs. `nccl-diag run --duration 600` tries to locate it."};
  // Only where the others received the same data intact does the receiver stand out.
  const bool same_for_all = collective == Collective::kAllReduce ||
                            collective == Collective::kAllGather ||
                            collective == Collective::kBroadcast;
  if (corruptions.size() == 1 && same_for_all && team.ranks.size() > 2) {
    finding.scope = Scope::kRank;
    finding.suspects = {{receiver.node, first.rank, {}, receiver.device.pci}};
  } else {
    blame_if_on_one_node(job, team, finding);
  }
  return finding;
}

Finding failure_finding(const Job& job, const Team& team) {
  const Attribution& attribution = team.failure->attribution;
  Finding finding{
      .id = "collective_failed",
      .kind = attribution.kind,
      .summary = fmt::format("A collective over {} ranks failed, and no rank stands out: {}",
                             team.ranks.size(), attribution.error),
      .evidence = attribution.evidence,
      .action = job.options.bench
                    ? "`nccl-diag run` tests the nodes in pairs, to locate it."
                    : "`--level full` tests every pair of nodes. If they all pass, look at "
                      "the NCCL settings and at traffic between rails."};
  blame_if_on_one_node(job, team, finding);
  return finding;
}

}  // namespace diag
