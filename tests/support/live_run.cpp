#include "support/live_run.hpp"

#include <fcntl.h>

#include <fstream>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "report/io.hpp"

namespace diag::test {

LiveRun::LiveRun(std::vector<std::string> command, const Environment& environment) {
  command.insert(command.end(), {"--report", folder_ / "report.json"});
  const Fd log(open(folder_.write("log", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  process_.emplace(Command{command, environment, {{1, log.get()}, {2, log.get()}}});
}

Report LiveRun::wait_until(const std::function<bool(const Report&)>& holds) {
  for (const double until_s = now_s() + 120; now_s() < until_s; sleep_s(0.02)) {
    const bool ended = process_->wait(0).has_value();
    if (std::filesystem::exists(folder_ / "report.json")) {
      Report report = read_report(folder_ / "report.json");
      if (holds(report)) return report;
    }
    if (ended) break;
  }
  throw std::runtime_error("the report never got there:\n" + output());
}

Report LiveRun::wait_for_roll_call() {
  return wait_until([](const Report& report) { return !report.coverage.steps.empty(); });
}

int LiveRun::wait() { return process_->wait(240).value_or(Exit{}).code; }

std::string LiveRun::output() const { return read_text(folder_ / "log", 1 << 28); }

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const std::string& pid : split(capture({{"pgrep", "-P", std::to_string(parent)}}, 30).out)) {
    children.push_back(std::stoi(pid));
  }
  return children;
}

bool has_ended(pid_t pid) {
  for (const double until_s = now_s() + 20; now_s() < until_s; sleep_s(0.02)) {
    std::string status;
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), status);
    if (status.empty() || contains(status, ") Z ")) return true;
  }
  return false;
}

std::vector<std::string> failures_of(const Report& report) {
  std::vector<std::string> failures;
  for (const Finding& finding : findings_of(report, Severity::kFail)) {
    std::string text = name_of(finding.kind) + " " + name_of(finding.scope);
    for (const Suspect& suspect : finding.suspects) {
      text += " " + suspect.node;
      if (suspect.rank) text += fmt::format(":{}", *suspect.rank);
      if (suspect.nic) text += "/" + *suspect.nic;
    }
    failures.push_back(text);
  }
  return failures;
}

}  // namespace diag::test
