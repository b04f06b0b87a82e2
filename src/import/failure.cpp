#include "import/failure.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "import/outcome.hpp"
#include "rules/causes.hpp"
#include "rules/rules.hpp"

namespace diag::import {
namespace {

using rules::CausePlace;

bool is_gpu_error(std::string_view error) {
  return contains(error, "Test CUDA failure") || contains(error, "Test HIP failure") ||
         contains(error, "unhandled cuda error");
}

Kind kind_of_error(std::string_view error) {
  if (error.empty() || contains(error, "Test timeout") || contains(error, "TIME LIMIT")) {
    return Kind::kHang;
  }
  return contains(error, "network error") ? Kind::kUnreachable : Kind::kCrash;
}

// Without its host, and the numbers that differ from rank to rank.
std::string shape_of_error(std::string error) {
  if (contains(error, ": Test ")) error.erase(0, error.find(": Test "));
  std::erase_if(error, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return error;
}

// All that the log says of its hosts, as the causes take it. It has no GPUs, so no rule applies.
Report facts_of(const logs::LoggedTest& test) {
  Report facts;
  for (const auto& [name, host] : test.hosts) {
    facts.nodes.push_back({.name = name, .settings = host.settings});
    // Verbs plugins have names such as IBext_v8.
    const std::string network = host.network.starts_with("IB") ? "IB" : host.network;
    facts.ranks.push_back({.rank = static_cast<int>(facts.ranks.size()),
                           .node = name,
                           .path = TrafficPath{.transports = {"NET/" + network}}});
  }
  return facts;
}

Finding with_cause(const Report& facts, Finding finding) {
  return rules::attach_causes(facts, {std::move(finding)}).front();
}

std::string cause_in(const std::vector<std::string>& lines) {
  return with_cause({}, {.kind = Kind::kCrash, .symptom = {.nccl_warnings = lines}}).symptom.cause;
}

std::vector<std::string> lines_of(const logs::HostLog& host) {
  std::vector<std::string> lines = host.warnings;
  if (!host.error.empty()) lines.push_back(host.error);
  return lines;
}

// A host that shows the cause by itself, and the warning of NCCL that does, if one does.
struct Witness {
  Suspect place;
  std::string warning;
};

std::vector<Witness> witnesses_of(const PlacedTest& placed, const std::string& cause) {
  std::map<std::string, std::string> listed;
  for (const std::string& node : placed.nodes) listed[logs::short_name(node)] = node;
  std::vector<Witness> witnesses;
  for (const auto& [name, host] : placed.test.hosts) {
    const auto lines = lines_of(host);
    if (name.empty() || lines.empty()) continue;
    if (cause.empty() ? !is_gpu_error(host.error) : cause_in(lines) != cause) continue;
    Witness& witness = witnesses.emplace_back();
    witness.place.node = listed.contains(name) ? listed[name] : name;
    const auto warning = std::ranges::find_if(host.warnings, [&](const std::string& line) {
      return !cause.empty() && cause_in({line}) == cause;
    });
    if (warning == host.warnings.end()) continue;
    witness.warning = *warning;
    const std::string_view nic = logs::text_after(*warning, " hca ");
    if (!nic.empty()) witness.place.nic = nic.substr(0, nic.find(' '));
  }
  return witnesses;
}

// What the log adds to the cause's own sentence.
std::vector<std::string> remarks_on(const logs::LoggedTest& test, const std::string& cause,
                                    const std::vector<Witness>& witnesses) {
  std::vector<std::string> remarks;
  if (const auto& versions = test.mismatched_versions;
      cause == "odd_nccl_version" && !versions.empty()) {
    remarks.push_back(fmt::format("They are {}.", fmt::join(versions, " and ")));
  }
  std::vector<std::string> on_sockets;
  for (const auto& [name, host] : test.hosts) {
    if (cause != "networks_differ" || host.network != "Socket") continue;
    const std::string why = why_sockets(host);
    on_sockets.push_back(name + (why.empty() ? "" : " " + why + ", and") + " used sockets");
  }
  if (!on_sockets.empty()) remarks.push_back(join_some(on_sockets, 2) + ".");
  const auto quoted =
      std::ranges::find_if(witnesses, [](const Witness& one) { return !one.warning.empty(); });
  if (quoted != witnesses.end()) {
    remarks.push_back(fmt::format("NCCL warned on {}: {}.", quoted->place.node, quoted->warning));
  }
  return remarks;
}

// The first to notice is often a bystander, so an error of a GPU comes before it.
Symptom symptom_of(const logs::LoggedTest& test) {
  Symptom symptom{.error = error_of(test)};
  for (const auto& [name, host] : test.hosts) {
    if (is_gpu_error(host.error) && !is_gpu_error(*symptom.error)) symptom.error = host.error;
    std::ranges::move(lines_of(host), std::back_inserter(symptom.nccl_warnings));
  }
  return symptom;
}

std::string how_it_failed(const logs::LoggedTest& test, const std::vector<Suspect>& reporters) {
  std::vector<std::string> nodes(reporters.size());
  std::ranges::transform(reporters, nodes.begin(), &Suspect::node);
  const bool started = test.columns || !test.rows.empty();
  return fmt::format("{}{}",
                     test.launch_failed ? "failed to launch"
                     : started          ? "failed"
                                        : "failed to start",
                     nodes.empty() ? "" : " on " + join_some(nodes, 4));
}

}  // namespace

std::string error_of(const logs::LoggedTest& test) {
  return test.error.empty() && !test.finished() ? test.launcher_error : test.error;
}

Failure failure_of(const PlacedTest& placed) {
  const logs::LoggedTest& test = placed.test;
  const Symptom symptom = symptom_of(test);
  const std::string& error = *symptom.error;
  Finding finding =
      with_cause(facts_of(test),
                 make_finding("log_failed", {.kind = kind_of_error(error), .symptom = symptom}));
  const std::string cause = finding.symptom.cause;
  const CausePlace place =
      cause.empty() ? CausePlace::kOwnNode
                    : std::ranges::find(rules::all_causes(), cause, &rules::Cause::id)->place;
  const std::vector<Witness> witnesses = witnesses_of(placed, cause);
  const std::string remark = join(remarks_on(test, cause, witnesses), " ");
  std::vector<Suspect> reporters;
  for (const Witness& witness : witnesses) {
    if (place == CausePlace::kOwnNode) reporters.push_back(witness.place);
  }

  std::optional<locate::FailedRun> run;
  if (placed.is_pair && (cause.empty() || place == CausePlace::kBetweenNodes)) {
    run = {placed.nodes,
           placed.collective,
           error,
           placed.source,
           cause.empty() && finding.kind == Kind::kCrash,
           symptom.nccl_warnings,
           remark};
  }
  if (cause.empty() && error.empty()) {
    finding = make_finding(
        "log_unfinished",
        {.summary = "never finished: it hung or was stopped, or the log is cut short"});
  } else {
    if (place == CausePlace::kBetweenNodes) {
      finding.kind = Kind::kUnreachable;
    } else if (finding.remedy == Remedy::kFixConfig) {
      finding.kind = Kind::kConfig;
    }
    finding.summary = how_it_failed(test, reporters) +
                      (cause.empty() ? "" : ". " + finding.summary) +
                      (remark.empty() ? "" : " " + remark);
    if (!error.empty()) finding.evidence["error"] = error;
  }
  if (!test.rows.empty()) finding.evidence["last_bytes"] = test.rows.back().bytes;
  return {Sighting(placed, std::move(finding)), cause.empty() ? shape_of_error(error) : cause,
          std::move(reporters), std::move(run)};
}

}  // namespace diag::import
