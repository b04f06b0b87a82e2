#include "base/text.hpp"
#include "run/outcomes.hpp"
#include "run/retry_cases.hpp"
#include "run/steps.hpp"

namespace diag::run {
namespace {

// A fault may need more than one operation to show.
constexpr int kRetestIterations = 16;

struct Retest {
  Comm comm;
  std::vector<worker::MeasureSpec> specs;
  std::function<bool(const Comm&)> shows_the_fault;
  std::function<void(bool recurred)> conclude;
};

// They must have no rank in common.
void run_at_once(RunContext& context, const std::vector<Retest>& retests) {
  context.announce(fmt::format("retest: {} at once", retests.size()));
  std::vector<Comm> comms;
  comms.reserve(retests.size());
  for (const Retest& retest : retests) comms.push_back(retest.comm);
  start_afresh(context, comms);
  connect(context, pointers_to(comms));
  for (size_t turn = 0;; ++turn) {
    std::vector<CommOp> ops;
    for (size_t i = 0; i < comms.size(); ++i) {
      if (turn < retests[i].specs.size()) ops.push_back({&comms[i], retests[i].specs[turn]});
    }
    if (ops.empty()) break;
    measure(context, ops);
  }
  std::vector<bool> recurred(comms.size());
  for (size_t i = 0; i < comms.size(); ++i) recurred[i] = retests[i].shows_the_fault(comms[i]);
  // A worker may have been stuck in just this.
  perform(context, pointers_to(comms), worker::TaskKind::kClose);
  for (size_t i = 0; i < comms.size(); ++i) {
    retests[i].conclude(recurred[i] || retests[i].shows_the_fault(comms[i]));
  }
  context.save();
}

// The node's part in the failure, and the like of it on a partner, with their places exchanged: a
// library's bug that strikes the first or the last rank then strikes the partner.
std::vector<int> with_partner(const RunContext& context, const RetryCase& failed,
                              const std::string& node, const std::string& partner) {
  const std::vector<int>& offered = context.topology.ranks_on(partner);
  std::vector<int> own;
  std::set<int> others;
  for (const int rank : failed.ranks) {
    if (context.report.ranks[rank].node != node) continue;
    own.push_back(rank);
    others.insert(offered[context.topology.rail_of(rank) % offered.size()]);
  }
  own.insert(own.front() == failed.ranks.front() ? own.begin() : own.end(), others.begin(),
             others.end());
  return own;
}

// A failure between nodes needs one of `partners`, which take turns.
Retest retest_of_workers(RunContext& context, const std::string& node,
                         std::vector<std::string>& partners) {
  const RetryCase* failed = case_of_worker(context, node);
  std::vector<int> ranks = context.topology.ranks_on(node);
  if (failed != nullptr && count_nodes(context, failed->ranks) > 1 && !partners.empty()) {
    ranks = with_partner(context, *failed, node, partners.back());
    std::rotate(partners.begin(), partners.end() - 1, partners.end());
  }
  Retest retest{make_comm(context, ranks, Settings::kProbe)};
  retest.specs = {brief_spec(context, Collective::kAllReduce, first_size_bytes(retest.comm))};
  retest.specs[0].iterations = kRetestIterations;
  if (failed != nullptr) {
    const Environment& overrides = failed->setups[0].overrides;
    for (auto& setup : retest.comm.setups)
      setup.overrides.insert(overrides.begin(), overrides.end());
    // Each way, since the places are exchanged.
    for (int turn = 0; turn < (has_root(failed->spec.collective) ? 2 : 1); ++turn) {
      worker::MeasureSpec& spec = retest.specs.emplace_back(failed->spec);
      spec.root = (spec.root == 0) == (turn == 0) ? 0 : static_cast<int>(ranks.size()) - 1;
      spec.sample_gpu = false;
    }
  }
  retest.shows_the_fault = [suspects = context.coordinator.faults().failed_workers(node)](
                               const Comm& comm) {
    return comm.failure && std::ranges::any_of(comm.failure->attribution.culprits, [&](size_t i) {
             const worker::Reply& reply = comm.replies[i];
             // A program that does not start, as when it was replaced, has retested nothing.
             const bool never_ran = reply.outcome == worker::Outcome::kDied &&
                                    reply.progress.phase == worker::Phase::kStart;
             return std::ranges::count(suspects, comm.ranks[i]) > 0 && !never_ran &&
                    reply.outcome != worker::Outcome::kLost &&
                    reply.error_kind != backend::ErrorKind::kSetup;
           });
  };
  retest.conclude = [&context, node](bool again) { context.coordinator.add_retest(node, again); };
  return retest;
}

Retest retest_of_case(RunContext& context, const Finding& finding, const RetryCase& failed) {
  Retest retest{{{failed.ranks, failed.setups}}, {failed.spec}};
  const bool wrong_data = failed.kind == Kind::kCorruption;
  if (wrong_data) retest.specs[0].checks = kCorruptionChecks;
  const std::string key = finding_key(finding);
  retest.shows_the_fault = [&context, key, wrong_data](const Comm& comm) {
    if (!wrong_data) {
      return comm.failure && comm.failure->cause == control::Failure::Cause::kUnexplained;
    }
    const auto again = corruption_finding(context, comm);
    return again && finding_key(*again) == key;
  };
  retest.conclude = [&context, key](bool again) {
    for (Finding& one : context.findings) {
      if (finding_key(one) != key) continue;
      one.evidence["recurred"] = again;
      if (!again) continue;
      one.remedy = finding_type(one.id).remedy;
      one.action = finding_type(one.id).action;
    }
  };
  return retest;
}

std::vector<Retest> plan_retests(RunContext& context) {
  std::vector<std::string> partners = context.usable_nodes();
  std::vector<Retest> retests;
  for (const Finding& finding : context.symptoms()) {
    if (finding.severity != Severity::kFail || finding.remedy != Remedy::kRerun ||
        !blames_node(finding)) {
      continue;
    }
    const auto own = context.own_cases.find(finding_key(finding));
    if (own != context.own_cases.end()) {
      retests.push_back(retest_of_case(context, finding, own->second));
    } else if (finding.id.starts_with("worker_")) {
      retests.push_back(retest_of_workers(context, finding.suspects[0].node, partners));
    }
  }
  std::erase_if(retests, [&](const Retest& retest) {
    return !std::ranges::all_of(retest.comm.ranks,
                                [&](int rank) { return context.coordinator.can_run(rank); });
  });
  return retests;
}

}  // namespace

void retest_failures(RunContext& context) {
  for (std::vector<Retest> waiting = plan_retests(context); !waiting.empty();) {
    std::vector<Retest> batch;
    std::set<int> busy;
    for (Retest& retest : std::exchange(waiting, {})) {
      const std::vector<int>& ranks = retest.comm.ranks;
      const bool free = std::ranges::none_of(ranks, [&](int rank) { return busy.contains(rank); });
      if (free) busy.insert(ranks.begin(), ranks.end());
      (free ? batch : waiting).push_back(std::move(retest));
    }
    run_at_once(context, batch);
  }
}

}  // namespace diag::run
