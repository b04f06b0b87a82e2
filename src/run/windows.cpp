#include "base/text.hpp"
#include "report/settings.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

// NCCL 2.27 registers only whole multiples of 2 MiB.
constexpr uint64_t kWindowBytes = uint64_t{4} << 20;
const std::string kWhat = "window registration";

// From best to worst.
enum class Window { kWorking, kNotInLibrary, kUnsupportedHere, kSilentlyNot, kFailed, kHung };
DIAG_NAME_ENUM(Window, "working", "not_in_library", "unsupported_here", "silently_not", "failed",
               "hung")

// Symmetric memory reaches as far as NVLink does: one node, or one clique of nodes.
std::vector<Team> nvlink_domains(Job& job) {
  std::map<std::string, std::vector<int>> domains;
  for (const auto& ranks : job.whole_nodes()) {
    const Node& node = job.node_of(ranks[0]);
    // Without peer access NCCL 2.32 would register the window over the network instead.
    if (const auto setting = setting_against(node, NcclFeature::kWindows)) {
      job.skip(kWhat, *setting + " turns it off");
      job.report.coverage.window_registration = name_of(Window::kUnsupportedHere);
      continue;
    }
    const bool in_clique = !node.gpus.empty() && node.gpus[0].clique &&
                           !setting_against(node, NcclFeature::kMultiNodeNvlink);
    auto& domain = domains[in_clique ? "clique " + *node.gpus[0].clique : node.name];
    domain.insert(domain.end(), ranks.begin(), ranks.end());
  }
  std::vector<Team> teams;
  for (const auto& [name, ranks] : domains) {
    Team& team = teams.emplace_back(make_team(job, ranks, Settings::kProbe));
    team.tentative = true;
    for (WorkerSetup& setup : team.setups) setup.log_tuning = true;
  }
  return teams;
}

Window reported_outcome(const Team& team) {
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

// NCCL reports success where windows are off, and 2.27 even gives a window that does nothing.
std::optional<std::string> why_windows_are_off(Job& job, const Team& team, Window reported) {
  if (reported == Window::kNotInLibrary || reported >= Window::kFailed) return std::nullopt;
  const DeviceInfo& device = job.report.ranks[team.ranks[0]].device;
  const bool none_given = reported == Window::kSilentlyNot;
  for (const int rank : team.ranks) {
    const Node& node = job.node_of(rank);
    if (none_given && number_setting_of(node, "NCCL_LOCAL_REGISTER") == 0) {
      return "NCCL_LOCAL_REGISTER=0 turns it off";
    }
    if (none_given && device.backend == BackendKind::kRccl &&
        number_setting_of(node, "NCCL_CUMEM_ENABLE") != 1) {
      return "RCCL needs NCCL_CUMEM_ENABLE=1 for it";
    }
  }
  // 2.27 runs a symmetric kernel wherever it can, so an ordinary one shows that it cannot.
  const bool idle_window = reported == Window::kWorking && team.ranks.size() > 1 &&
                           !team.replies[0].used_symmetric_kernel &&
                           device.backend == BackendKind::kNccl &&
                           device.library_version.value_or("").starts_with("2.27.");
  if (!idle_window && reported != Window::kUnsupportedHere) return std::nullopt;
  return "NCCL does not support it here";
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
      finding.action = "Symmetric kernels will not be used. Read NCCL's log at the level INFO.";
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
  if (job.options.level == Level::kQuick) return job.skip(kWhat, "not at level quick");
  if (job.whole_nodes().empty()) return job.skip(kWhat, "no node is whole");
  auto teams = nvlink_domains(job);
  if (teams.empty()) return;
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
      job.skip(kWhat + " on " + job.node_of(team.ranks[0]).name, team.failure->attribution.error);
    }
  }
  measure(job, orders);

  std::map<Window, std::vector<const Team*>> by_outcome;
  for (const Order& order : orders) {
    const Team& team = *order.team;
    if (team.failure && team.failure->cause == Failure::Cause::kCulprit) continue;
    Window outcome = reported_outcome(team);
    if (const auto reason = why_windows_are_off(job, team, outcome)) {
      outcome = Window::kUnsupportedHere;
      job.skip(kWhat, *reason);
    }
    by_outcome[outcome].push_back(&team);
    if (!team.ok()) continue;
    job.report.measurements.push_back(measurement_of(team, "window"));
    if (const auto corruption = corruption_finding(job, team)) job.findings.push_back(*corruption);
    if (outcome == Window::kWorking && !team.replies[0].used_symmetric_kernel) {
      job.skip("symmetric kernels", "the window was registered, but NCCL chose an ordinary kernel");
    }
  }
  disconnect(job, pointers_to(teams));
  for (const auto& [outcome, members] : by_outcome) {
    job.report.coverage.window_registration = name_of(outcome);
    if (outcome == Window::kNotInLibrary) job.skip(kWhat, "it needs NCCL 2.27 or later");
    if (outcome >= Window::kSilentlyNot) report_trouble(job, outcome, members, orders.size());
  }
  job.complete({"window"});
}

}  // namespace diag
