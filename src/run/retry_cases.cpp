#include "run/retry_cases.hpp"

namespace diag::run {
namespace {

bool has_node(const RunContext& context, const RetryCase& one, const std::string& node) {
  return std::ranges::any_of(one.ranks,
                             [&](int rank) { return context.report.ranks[rank].node == node; });
}

// Whether the case uses what the finding is about.
bool crosses(const RunContext& context, const RetryCase& one, const Finding& finding) {
  const auto is_used = [&](const Suspect& suspect) {
    if (suspect.nic && count_nodes(context, one.ranks) == 1) return false;
    return suspect.rank ? std::ranges::count(one.ranks, *suspect.rank) > 0
                        : has_node(context, one, suspect.node);
  };
  const auto has_any = [&](const std::vector<std::string>& nodes) {
    return std::ranges::any_of(nodes, [&](auto& node) { return has_node(context, one, node); });
  };
  if (finding.groups) return std::ranges::all_of(*finding.groups, has_any);
  if (finding.nodes) return has_any(*finding.nodes);
  if (finding.scope == Scope::kRail && !finding.suspects.empty()) {
    return std::ranges::any_of(finding.suspects, is_used);
  }
  return finding.scope == Scope::kCluster || std::ranges::all_of(finding.suspects, is_used);
}

// A failure to connect is kept as a small all_reduce, so the ranks say more than the collective.
bool is_of_probe(const RunContext& context, const RetryCase& one, const std::string& probe) {
  const size_t nodes = count_nodes(context, one.ranks);
  if (probe == "link") return one.ranks.size() == 2;
  if (probe == "alltoall") return nodes > 1 && one.spec.collective != Collective::kBroadcast;
  const std::string& domain = context.topology.node_of(one.ranks.front()).nvlink_domain;
  return nodes == 1 ||
         (!domain.empty() && domain == context.topology.node_of(one.ranks.back()).nvlink_domain);
}

// A slow, a wrong or a failed operation.
Kind case_kind_of(const Finding& finding) {
  const bool failed = finding.kind != Kind::kSlow && finding.kind != Kind::kCorruption;
  return failed ? Kind::kUnreachable : finding.kind;
}

RetryCase case_of_reading(const RunContext& context, const Measurement& reading) {
  RetryCase one{
      Kind::kSlow, reading.ranks, make_comm(context, reading.ranks, Settings::kProbe).setups,
      brief_spec(context, parse_name<Collective>(reading.collective, "collective"), reading.bytes)};
  one.spec.iterations = reading.iterations.value_or(1);
  one.busbw = reading.busbw;
  one.nics.resize(one.ranks.size());
  if (count_nodes(context, one.ranks) == 1) return one;
  for (size_t i = 0; i < one.ranks.size(); ++i) {
    one.nics[i] = context.report.ranks[one.ranks[i]].nics;
  }
  return one;
}

// Those in which the locator's probe went wrong in the finding's way, wherever that was.
std::vector<RetryCase> candidates_for(const RunContext& context, const Finding& finding) {
  const std::string& probe = finding.symptom.probe;
  std::vector<RetryCase> found;
  if (finding.kind != Kind::kSlow) {
    std::ranges::copy_if(context.cases, std::back_inserter(found), [&](const RetryCase& one) {
      return one.kind == case_kind_of(finding) && is_of_probe(context, one, probe);
    });
  } else if (probe == "link") {
    for (const auto& [rank, link] : context.slowest_links) found.push_back(link);
  } else {
    for (const Measurement& reading : context.report.measurements) {
      if (reading.round && !is_experiment(reading.step) && reading.collective == probe) {
        found.push_back(case_of_reading(context, reading));
      }
    }
  }
  return found;
}

std::optional<RetryCase> case_of_probe(const RunContext& context, const Finding& finding,
                                       const std::vector<Finding>& symptoms) {
  const auto shows_another = [&](const RetryCase& one) {
    return std::ranges::any_of(symptoms, [&](const Finding& other) {
      const bool narrower =
          blames_node(other) || (other.scope == Scope::kPath && !blames_node(finding));
      return narrower && other.severity == Severity::kFail && case_kind_of(other) == one.kind &&
             other.suspects != finding.suspects && crosses(context, one, other);
    });
  };
  const auto size = [](const RetryCase& one) {
    // Of slow ones the slowest, since a smaller one may be a retest that cleared its ranks.
    return std::tuple(one.busbw, one.ranks.size(), one.spec.bytes);
  };
  std::optional<RetryCase> best;
  for (RetryCase& one : candidates_for(context, finding)) {
    if (best && size(*best) <= size(one)) continue;
    if (crosses(context, one, finding) && !shows_another(one)) best = std::move(one);
  }
  return best;
}

std::optional<RetryCase> find_case(const RunContext& context, const Finding& finding,
                                   const std::vector<Finding>& symptoms) {
  const auto own = context.own_cases.find(finding_key(finding));
  if (own != context.own_cases.end()) return own->second;
  if (finding.id.starts_with("worker_")) {
    if (finding.remedy == Remedy::kRerun) return std::nullopt;  // a fresh worker had no trouble
    const RetryCase* found =
        case_of_worker(context, finding.nodes ? finding.nodes->front() : finding.suspects[0].node);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (finding.symptom.probe.empty()) return std::nullopt;
  return case_of_probe(context, finding, symptoms);
}

}  // namespace

size_t count_nodes(const RunContext& context, const std::vector<int>& ranks) {
  std::set<std::string_view> nodes;
  for (const int rank : ranks) nodes.insert(context.report.ranks[rank].node);
  return nodes.size();
}

const RetryCase* case_of_worker(const RunContext& context, const std::string& node) {
  const std::vector<int> failed = context.coordinator.faults().failed_workers(node);
  // The last, since the node has been left out from then on.
  const auto found = std::find_if(context.cases.rbegin(), context.cases.rend(), [&](auto& one) {
    return one.kind != Kind::kCorruption &&
           std::ranges::find_first_of(one.ranks, failed) != one.ranks.end();
  });
  return found == context.cases.rend() ? nullptr : &*found;
}

std::optional<RetryCase> case_of(const RunContext& context, const Finding& finding,
                                 const std::vector<Finding>& symptoms) {
  auto found = find_case(context, finding, symptoms);
  const auto can_run = [&](int rank) { return context.coordinator.can_run(rank); };
  return found && std::ranges::all_of(found->ranks, can_run) ? found : std::nullopt;
}

void start_afresh(RunContext& context, std::vector<Comm>& comms) {
  for (Comm& comm : comms) comm.no_blame = true;
  perform(context, pointers_to(comms), worker::TaskKind::kCancel);
  for (Comm& comm : comms) comm.failure.reset();
}

}  // namespace diag::run
