#pragma once

#include <functional>

#include "support/support.hpp"

namespace diag::test {

// A command that writes a report, and that a test can disturb while it runs.
class LiveRun {
 public:
  // "--report FILE" is added at the end.
  explicit LiveRun(std::vector<std::string> command, const Environment& environment = {});

  // Throws if no saved report comes to satisfy the condition.
  Report wait_until(const std::function<bool(const Report&)>& holds);
  Report wait_for_roll_call();
  // Returns the exit code, or -1.
  int wait();
  Report report() const { return read_valid_report(folder_ / "report.json"); }
  // Standard output and error together.
  std::string output() const;
  Process& process() { return *process_; }

 private:
  TempDir folder_;
  std::optional<Process> process_;
};

std::vector<pid_t> children_of(pid_t parent);
// Waits a few seconds for that.
bool has_ended(pid_t pid);
// Each failure as "kind scope node[:rank][/nic]...".
std::vector<std::string> failures_of(const Report& report);

}  // namespace diag::test
