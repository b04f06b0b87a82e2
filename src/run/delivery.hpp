#pragma once

#include <mutex>
#include <thread>

#include "report/report.hpp"

// How a report leaves the coordinator: into a file, or up to `launch`, which may be on another
// host.
namespace diag {

// Set by `launch` for its ranks, to the seconds left until its deadline.
inline constexpr const char* kLaunchedVariable = "NCCL_DIAG_LAUNCHED";
// Starts each line of rank 0's standard output that is meant for `launch`. A JSON object
// follows, then a space and its length: {"timeout_s": N} as a heartbeat, {"print": TEXT},
// {"refused": TEXT}, or {"report": R, "final": B, "sent": N} where R lacks the N measurements
// already sent.
inline constexpr std::string_view kLaunchMarker = "@nccl-diag ";
// Open MPI 5 breaks long lines, so all but the last piece of a long object start with this.
inline constexpr std::string_view kLaunchPieceMarker = "@nccl-diag+";

// The report's file, which must never be left saying more than is known.
class ReportFile {
 public:
  // Writes the first version. Throws InputError, unless the disk is merely full.
  ReportFile(std::string path, const Report& report);
  // A failure is put right by a later save, or by present_report.
  void save(const Report& report) const;

 private:
  std::string path_;
};

// Writes the last version and a summary, and returns the exit code. A report that cannot be written
// goes to standard output, as incomplete.
int present_report(Report report, const std::string& path);

class Delivery {
 public:
  Delivery(std::string path, const Report& first, double timeout_s);
  void set_timeout(double timeout_s) { timeout_s_ = timeout_s; }
  void save(const Report& report);
  // Text for the user's standard output, such as bench's table.
  void print(const std::string& text);
  // Both return this process's exit code.
  int finish(const Report& report);
  int refuse(const std::string& reason);

 private:
  void tell_launcher(const Json& message);
  void send_report(const Report& report, bool final);

  std::string path_;
  std::optional<ReportFile> file_;  // empty under `launch`
  std::atomic<double> timeout_s_;
  std::mutex output_;
  size_t measurements_sent_ = 0;
  std::jthread heartbeat_;
};

}  // namespace diag
