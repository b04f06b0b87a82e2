#include "launch/host_findings.hpp"

#include "base/text.hpp"
#include "report/verdict.hpp"
#include "stall/blame.hpp"

namespace diag::launch {
namespace {

Finding describe_absent_host(const HostStatus& status) {
  const std::string& node = node_of(status.host);
  Finding finding = make_finding(
      "launch_host_down", {.scope = Scope::kNode,
                           .suspects = {{node}},
                           .summary = fmt::format("{} did not come up: {}", node, status.error),
                           .evidence = {{"error", status.error}}});
  if (!status.no_answer) {
    finding.remedy = Remedy::kFixConfig;
    finding.action =
        "Check its name, that ssh logs in there with no prompt, and that nccl-diag and Open MPI "
        "are at the same path as here.";
  }
  return finding;
}

}  // namespace

bool says_no_answer(std::string_view complaint) {
  constexpr std::array kWords = {"No route to host", "Connection timed out", "Host is down"};
  return std::ranges::any_of(kWords, [&](const char* words) { return contains(complaint, words); });
}

std::vector<Finding> describe_absent_hosts(const std::vector<HostStatus>& statuses,
                                           const std::string& launcher, bool were_up) {
  if (!were_up && std::ranges::none_of(statuses, &HostStatus::up)) {
    const std::string& error = statuses.at(0).error;
    return {make_finding("launch_no_host",
                         {.summary = "No host came up: " + error, .evidence = {{"error", error}}})};
  }
  std::vector<Finding> silent;
  std::vector<Finding> refused;
  for (const HostStatus& status : statuses) {
    if (!status.up) (status.no_answer ? silent : refused).push_back(describe_absent_host(status));
  }
  // Only another machine's answer shows that this one's network works.
  const bool network_works = std::ranges::any_of(statuses, [&](const HostStatus& status) {
    return status.up && node_of(status.host) != launcher;
  });
  if (!silent.empty() && (!network_works || is_widespread(silent.size(), statuses.size()))) {
    std::vector<std::string> nodes;
    nodes.reserve(silent.size());
    for (const Finding& one : silent) nodes.push_back(one.suspects[0].node);
    silent = {make_finding(
        "launch_cut_off", {.nodes = nodes,
                           .summary = fmt::format("{} of {} hosts did not answer: {}", nodes.size(),
                                                  statuses.size(), join_some(nodes)),
                           .evidence = silent[0].evidence})};
  }
  if (is_widespread(refused.size(), statuses.size())) {
    refused = {stall::with_one_cause(refused, statuses.size(), Remedy::kFixConfig)};
  }
  silent.insert(silent.end(), refused.begin(), refused.end());
  return silent;
}

RankPlan plan_ranks(const std::vector<HostStatus>& answered, const LaunchJob& job) {
  const int without_gpu = std::max<int>(job.nics.size(), answered.size() == 1 ? 2 : 1);
  const int most_gpus = std::ranges::max(answered, {}, &HostStatus::gpus).gpus.value_or(0);
  RankPlan plan;
  std::vector<std::string> uncounted;
  for (const HostStatus& status : answered) {
    const std::optional<int> stated = job.ranks_per_node ? job.ranks_per_node : status.host.slots;
    const int gpus = status.gpus.value_or(most_gpus);
    plan.hosts.push_back(
        {status.host.name, status.host.node, stated.value_or(gpus > 0 ? gpus : without_gpu)});
    if (!stated && !status.gpus) uncounted.push_back(node_of(status.host));
  }
  if (!uncounted.empty()) {
    plan.uncounted = {"perhaps some GPUs of " + join_some(uncounted),
                      "the driver did not count them; --ranks-per-node states the number",
                      uncounted,
                      {},
                      Verdict::kIncomplete};
  }
  return plan;
}

}  // namespace diag::launch
