#include "run/outcomes.hpp"

#include "base/text.hpp"
#include "stall/blame.hpp"

namespace diag::run {
namespace {

// What never left a node is that node's doing.
void blame_if_on_one_node(const RunContext& context, const Comm& comm, Finding& finding) {
  const std::string& node = context.report.ranks[comm.ranks[0]].node;
  if (std::ranges::all_of(comm.ranks,
                          [&](int rank) { return context.report.ranks[rank].node == node; })) {
    finding.scope = Scope::kNode;
    finding.suspects = {{node}};
  }
}

}  // namespace

Finding first_sighting(RunContext& context, const Comm& comm, Finding finding) {
  const auto& libraries = context.options.libraries;
  // What only the second library does has its cure already.
  if (libraries.size() < 2 || comm.setups[0].library == libraries[0]) {
    const bool measuring = !comm.failure || comm.failure->during == worker::TaskKind::kMeasure;
    context.own_cases[finding_key(finding)] = {
        comm.failure ? Kind::kUnreachable : Kind::kCorruption, comm.ranks, comm.setups,
        measuring ? comm.spec : brief_spec(context, Collective::kAllReduce, first_size_bytes(comm)),
        nics_of(comm)};
  }
  return blames_node(finding) ? stall::seen_once(std::move(finding)) : finding;
}

std::optional<Finding> corruption_finding(RunContext& context, const Comm& comm) {
  const auto corruptions = corruptions_of(comm);
  if (corruptions.empty()) return std::nullopt;
  const locate::Corruption& first = corruptions.front();
  const Rank& receiver = context.report.ranks[first.rank];
  const Collective collective = comm.spec.collective;
  Finding finding =
      make_finding("collective_wrong_data",
                   {.summary = fmt::format(
                        "{} of {} gave wrong data on {} of {} ranks: rank {} on {} holds {} at "
                        "byte {}, where {} is right",
                        name_of(collective), format_bytes(comm.spec.bytes), corruptions.size(),
                        comm.ranks.size(), first.rank, receiver.node, first.actual,
                        first.offset_bytes, first.expected),
                    .evidence = {{"collective", name_of(collective)},
                                 {"bytes", comm.spec.bytes},
                                 {"type", name_of(comm.spec.type)},
                                 {"rank", first.rank},
                                 {"offset_bytes", first.offset_bytes},
                                 {"expected", first.expected},
                                 {"actual", first.actual},
                                 {"wrong", first.wrong},
                                 {"ranks_with_wrong_data", corruptions.size()}}});
  // Only where the others received the same data intact does the receiver stand out.
  const bool same_for_all = collective == Collective::kAllReduce ||
                            collective == Collective::kAllGather ||
                            collective == Collective::kBroadcast;
  if (corruptions.size() == 1 && same_for_all && comm.ranks.size() > 2) {
    finding.scope = Scope::kRank;
    finding.suspects = {{receiver.node, first.rank, {}, receiver.device.pci}};
  } else {
    blame_if_on_one_node(context, comm, finding);
  }
  return first_sighting(context, comm, std::move(finding));
}

Finding failure_finding(RunContext& context, const Comm& comm) {
  const stall::Attribution& attribution = comm.failure->attribution;
  Finding finding = make_finding(
      "collective_failed",
      {.kind = attribution.kind,
       .summary = fmt::format("A collective over {} ranks failed, and no rank stands out: {}",
                              comm.ranks.size(), attribution.error),
       .evidence = attribution.evidence,
       .symptom = attribution.symptom()});
  if (context.options.bench)
    finding.action = "`nccl-diag run` tests the nodes in pairs, to locate it.";
  blame_if_on_one_node(context, comm, finding);
  return first_sighting(context, comm, std::move(finding));
}

}  // namespace diag::run
