#include "base/text.hpp"
#include "facts/facts.hpp"
#include "rules/rules.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

std::vector<Team> node_leaders(const Job& job) {
  std::vector<Team> leaders;
  for (const auto& ranks : job.whole_nodes()) leaders.push_back(make_team(job, {ranks.front()}));
  return leaders;
}

std::vector<Team> each_alone(const Job& job, const std::vector<int>& ranks) {
  std::vector<Team> teams;
  teams.reserve(ranks.size());
  for (const int rank : ranks) teams.push_back(make_team(job, {rank}, Settings::kProbe));
  return teams;
}

// One GPU anywhere makes it a GPU cluster, in which a node without one has failed.
BackendKind survey_backend(Job& job) {
  if (job.options.backend != BackendKind::kAuto) return job.options.backend;
  auto leaders = node_leaders(job);
  perform(job, pointers_to(leaders), TaskKind::kSurvey);
  for (const Team& leader : leaders) {
    if (leader.ok() && leader.replies[0].surveyed != BackendKind::kCpu) {
      return leader.replies[0].surveyed.value();
    }
  }
  return job.options.libraries.empty() ? BackendKind::kCpu : BackendKind::kNccl;
}

// Calls `take` for each node that answered. Facts that cannot be read are no fault.
void gather_facts(Job& job, std::vector<Team> leaders, const std::string& what,
                  const std::function<void(Node&, Node&)>& take) {
  for (Team& leader : leaders) leader.tentative = true;
  perform(job, pointers_to(leaders), TaskKind::kFacts);
  for (Team& leader : leaders) {
    Node& node = job.node_of(leader.ranks[0]);
    if (leader.ok()) {
      take(node, leader.replies[0].facts.value());
    } else if (leader.failure->cause != Failure::Cause::kCulprit) {
      node.unknown[what] = leader.failure->attribution.error;
      job.skip(what + " of " + node.name, leader.failure->attribution.error);
    }
  }
}

void note_library(Job& job) {
  for (const Rank& rank : job.report.ranks) {
    if (!rank.device.library_version) continue;
    job.report.run.libraries = {{*rank.device.library_version, rank.device.library_path}};
    return;
  }
}

void note_gpus_without_rank(Job& job) {
  std::vector<std::string> nodes;
  size_t idle = 0;
  for (const auto& ranks : job.whole_nodes()) {
    const Node& node = job.node_of(ranks[0]);
    if (node.gpus.size() <= ranks.size()) continue;
    nodes.push_back(node.name);
    idle += node.gpus.size() - ranks.size();
  }
  if (idle == 0) return;
  const std::string what = fmt::format("{} of the GPUs on {}", idle, join_some(nodes));
  job.skip(what, "they have no rank");
  job.findings.push_back({.id = "run_gpus_without_rank",
                          .kind = Kind::kConfig,
                          .severity = job.options.bench ? Severity::kInfo : Severity::kWarn,
                          .summary = what + " had no rank, so they and their NICs were not tested",
                          .action = "Start one rank for each GPU."});
}

void note_settings(Job& job) {
  // Again, since one of them depends on the library's version.
  job.overrides = choose_overrides(job.report, job.options);
  if (!job.overrides.empty()) job.findings.push_back(describe_overrides(job.overrides));
  for (const Gap& gap : features_turned_off(job.report)) job.skip(gap.what, gap.reason);
}

void note_limits_of_this_run(Job& job) {
  if (job.on_gpu()) note_gpus_without_rank(job);
  if (!job.on_gpu()) {
    const bool asked = job.options.backend == BackendKind::kCpu;
    job.findings.push_back(
        {.id = "run_no_gpu",
         .kind = Kind::kConfig,
         .severity = asked ? Severity::kInfo : Severity::kWarn,
         .summary = std::string("No GPU was tested: ") +
                    (asked ? "the cpu backend was asked for" : "none was found") +
                    ", so these figures are those of Gloo over TCP",
         .action = "To test GPUs, run where the GPUs and their driver are visible."});
    job.skip("GPUs, NVLink and RDMA", "the cpu backend uses none of them");
  }
  if (job.report.ranks.size() == 1) {
    job.findings.push_back(
        {.id = "run_one_rank",
         .kind = Kind::kConfig,
         .severity = Severity::kWarn,
         .summary = "With one rank nothing is sent anywhere, so no link was tested",
         .action = "Run on two GPUs or more."});
  }
  for (const Rank& rank : job.report.ranks) {
    if (!rank.device.host_verification) continue;
    job.findings.push_back(
        {.id = "run_host_verification",
         .kind = Kind::kConfig,
         .severity = Severity::kInfo,
         .summary = "Data is verified on the host: " + *rank.device.host_verification,
         .action = "None. The checks take longer, and the timings are not affected."});
    break;
  }
}

}  // namespace

void take_roll_call(Job& job) {
  job.announce(fmt::format("roll call: {} ranks on {} nodes", job.report.ranks.size(),
                           job.report.nodes.size()));
  job.save();
  job.session.wait_for_agents();
  job.choose_backend(survey_backend(job));

  gather_facts(job, node_leaders(job), "facts", [](Node& node, Node& facts) {
    facts.name = node.name;
    facts.labels.merge(node.labels);
    node = std::move(facts);
  });
  job.report.run.settings = job.report.nodes[0].settings;

  if (job.on_gpu()) job.overrides = choose_overrides(job.report, job.options);
  auto workers = each_alone(job, job.whole_ranks());
  perform(job, pointers_to(workers), TaskKind::kOpen);
  note_library(job);
  if (job.on_gpu()) note_settings(job);
  note_limits_of_this_run(job);

  for (const Finding& finding : apply_rules(job.report)) {
    if (!blocks_traffic(finding)) continue;
    for (const Suspect& suspect : finding.suspects) {
      job.session.leave_out(suspect.node);
      job.skip("node " + suspect.node, "left out for finding " + finding.id);
    }
  }
  job.complete({"roll_call"});
}

void take_closing_call(Job& job) {
  std::vector<int> leaders;
  std::vector<int> everyone;
  for (const Rank& rank : job.report.ranks) {
    everyone.push_back(rank.rank);
    if (rank.local_rank == 0 && !job.session.faults().blames(rank.node)) {
      leaders.push_back(rank.rank);
    }
  }
  gather_facts(job, each_alone(job, leaders), std::string("facts") + kAfterTheTest,
               [](Node& node, Node& after) { record_after_traffic(node, after); });
  auto workers = each_alone(job, everyone);
  perform(job, pointers_to(workers), TaskKind::kCancel);
}

}  // namespace diag
