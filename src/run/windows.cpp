#include "base/text.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

// NCCL 2.27 registers only whole multiples of 2 MiB.
constexpr uint64_t kWindowBytes = uint64_t{4} << 20;

// From best to worst.
enum class Window { kWorking, kNotInLibrary, kUnsupportedHere, kSilentlyNot, kFailed, kHung };
DIAG_NAME_ENUM(Window, "working", "not_in_library", "unsupported_here", "silently_not", "failed",
               "hung")

// Symmetric memory reaches as far as NVLink does: one node, or one clique of nodes.
std::vector<Team> nvlink_domains(Job& job) {
  std::map<std::string, std::vector<int>> domains;
  for (const auto& ranks : job.whole_nodes()) {
    const Node& node = job.node_of(ranks[0]);
    const bool in_clique = !node.gpus.empty() && node.gpus[0].clique;
    auto& domain = domains[in_clique ? "clique " + *node.gpus[0].clique : node.name];
    domain.insert(domain.end(), ranks.begin(), ranks.end());
  }
  std::vector<Team> teams;
  for (const auto& [name, ranks] : domains) {
    Team& team = teams.emplace_back(make_team(job, ranks));
    team.tentative = true;
    for (WorkerSetup& setup : team.setups) setup.log_tuning = true;
  }
  return teams;
}

Window outcome_of(const Team& team) {
  if (team.failure) {
    if (team.failure->cause == Failure::Cause::kUnsupported) return Window::kUnsupportedHere;
    return team.failure->attribution.timed_out ? Window::kHung : Window::kFailed;
  }
  Registered worst = Registered::kYes;
  for (const Reply& reply : team.replies)
    worst = std::max(worst, reply.measured->registered.value());
  return worst == Registered::kYes ? Window::kWorking
                                   : parse_name<Window>(name_of(worst), "window");
}

// One finding for all the domains that share an outcome, unless they are the exception.
void report_trouble(Job& job, Window outcome, const std::vector<const Team*>& troubled,
                    size_t domains) {
  const bool exceptional = troubled.size() * 2 < domains;
  for (const Team* team : troubled) {
    const std::string& node = job.report.ranks[team->ranks[0]].node;
    Finding finding{.id = "window_" + name_of(outcome),
                    .kind = outcome == Window::kHung ? Kind::kHang : Kind::kConfig};
    const std::string where =
        exceptional ? "in the NVLink domain of " + node
                    : fmt::format("in {} of {} NVLink domains", troubled.size(), domains);
    if (team->failure) {
      finding.summary = fmt::format("Window registration {} {}: {}", name_of(outcome), where,
                                    team->failure->attribution.error);
      finding.evidence = team->failure->attribution.evidence;
      finding.action =
          "Jobs that use symmetric memory will fail. Read the interconnect state in "
          "the evidence: fabric, NVLinks, P2P and IMEX.";
    } else {
      finding.severity = Severity::kWarn;
      finding.summary = "NCCL accepted a window and did not register it " + where;
      finding.action =
          "Symmetric kernels will not be used. Check NCCL_CUMEM_ENABLE, "
          "NCCL_WIN_ENABLE and NCCL_LOCAL_REGISTER.";
    }
    if (exceptional && node == job.report.ranks[team->ranks.back()].node) {
      finding.scope = Scope::kNode;
      finding.suspects = {{node}};
    }
    job.findings.push_back(std::move(finding));
    if (!exceptional) return;
  }
}

}  // namespace

void probe_windows(Job& job) {
  if (!job.on_gpu()) return;
  const std::string what = "window registration";
  if (job.options.level == Level::kQuick) return job.skip(what, "not at level quick");
  auto teams = nvlink_domains(job);
  if (teams.empty()) return job.skip(what, "no node is whole");
  job.announce(fmt::format("window: {} at once", teams.size()));
  connect(job, pointers_to(teams));
  std::vector<Order> orders;
  for (Team& team : teams) {
    MeasureSpec spec = brief_spec(job, Collective::kAllReduce, kWindowBytes);
    spec.buffer_bytes = kWindowBytes;
    spec.registration = Registration::kWindow;
    if (team.ok()) {
      orders.push_back({&team, spec});
    } else if (team.failure->cause == Failure::Cause::kUnexplained) {
      job.skip(what + " on " + job.node_of(team.ranks[0]).name, team.failure->attribution.error);
    }
  }
  measure(job, orders);

  std::map<Window, std::vector<const Team*>> by_outcome;
  for (const Order& order : orders) {
    const Team& team = *order.team;
    if (team.failure && team.failure->cause == Failure::Cause::kCulprit) continue;
    by_outcome[outcome_of(team)].push_back(&team);
    if (!team.ok()) continue;
    job.report.measurements.push_back(measurement_of(team, "window"));
    if (const auto corruption = corruption_finding(job, team)) job.findings.push_back(*corruption);
    if (outcome_of(team) == Window::kWorking && !team.replies[0].used_symmetric_kernel) {
      job.skip("symmetric kernels", "the window was registered, but NCCL chose an ordinary kernel");
    }
  }
  disconnect(job, pointers_to(teams));
  for (const auto& [outcome, members] : by_outcome) {
    job.report.coverage.window_registration = name_of(outcome);
    if (outcome == Window::kNotInLibrary) job.skip(what, "it needs NCCL 2.27 or later");
    if (outcome == Window::kUnsupportedHere) job.skip(what, "NCCL does not support it here");
    if (outcome >= Window::kSilentlyNot) report_trouble(job, outcome, members, orders.size());
  }
  job.complete({"window"});
}

}  // namespace diag
