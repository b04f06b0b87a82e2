#include "run/delivery.hpp"

#include <unistd.h>

#include <csignal>

#include "base/clock.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "render/text.hpp"
#include "report/io.hpp"

namespace diag {
namespace {

constexpr size_t kPieceBytes = 1000;

// A reader that has gone, such as `head`, must not cost the report.
bool try_write(int fd, const std::string& text) {
  try {
    write_all(fd, text);
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace

ReportFile::ReportFile(std::string path, const Report& report) : path_(std::move(path)) {
  if (path_ == "-") return;
  try {
    write_atomically(path_, to_json_text(report));
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOSPC && error.code().value() != EDQUOT) {
      throw InputError(
          fmt::format("cannot write the report to {}: {}", path_, error.code().message()));
    }
    // An earlier run's verdict must not pass for this one's.
    if (std::filesystem::is_regular_file(path_)) unlink(path_.c_str());
  }
}

void ReportFile::save(const Report& report) const {
  try {
    if (path_ != "-") write_report(report, path_);
  } catch (const InputError& error) {
    try_write(STDERR_FILENO, fmt::format("nccl-diag: {}\n", printable(error.what())));
  }
}

int present_report(Report report, const std::string& path) {
  bool on_stdout = path == "-";
  try {
    write_report(report, path);
  } catch (const InputError& error) {
    report.run.finished = false;
    report.findings.push_back(
        {.id = "report_unwritable",
         .kind = Kind::kConfig,
         .severity = Severity::kWarn,
         .summary = error.what(),
         .action = "Take the report from standard output, and free the disk."});
    on_stdout = true;
    try_write(STDOUT_FILENO, to_json_text(report, JsonLayout::kOneLine));
  }
  // Standard output holds one thing: the report, bench's table, or else the summary.
  const int fd = on_stdout || report.run.command == "bench" ? STDERR_FILENO : STDOUT_FILENO;
  try_write(fd, render_text(report, wants_colour(fd)));
  if (!on_stdout) try_write(STDERR_FILENO, fmt::format("The report is in {}\n", printable(path)));
  return exit_code_of(report);
}

Delivery::Delivery(std::string path, const Report& first, double timeout_s)
    : path_(std::move(path)), timeout_s_(timeout_s) {
  if (!get_env(kLaunchedVariable)) {
    file_.emplace(path_, first);
    return;
  }
  // Open MPI 5 splices a rank's two streams into each other's lines.
  dup2(STDOUT_FILENO, STDERR_FILENO);
  heartbeat_ = std::jthread([this](const std::stop_token& stop) {
    for (int tick = 0; !stop.stop_requested(); ++tick, sleep_s(0.025)) {
      if (tick % 8 == 0) tell_launcher({{"timeout_s", timeout_s_.load()}});
    }
  });
}

void Delivery::save(const Report& report) {
  file_ ? file_->save(report) : send_report(report, false);
}

void Delivery::print(const std::string& text) {
  if (!file_) return tell_launcher({{"print", text}});
  try_write(path_ == "-" ? STDERR_FILENO : STDOUT_FILENO, text);
}

int Delivery::finish(const Report& report) {
  if (file_) return present_report(report, path_);
  send_report(report, true);
  return kExitPass;  // anything else only makes mpirun print a page of its own
}

int Delivery::refuse(const std::string& reason) {
  if (file_) throw InputError(reason);
  tell_launcher({{"refused", reason}});
  return kExitPass;
}

void Delivery::send_report(const Report& report, bool final) {
  Report news{report.run, report.findings, report.coverage, report.nodes, report.ranks};
  news.measurements.assign(report.measurements.begin() + measurements_sent_,
                           report.measurements.end());
  const size_t sent = std::exchange(measurements_sent_, report.measurements.size());
  tell_launcher({{"final", final}, {"sent", sent}, {"report", news}});
}

void Delivery::tell_launcher(const Json& message) {
  std::string whole = dump(message);
  whole += fmt::format(" {}", whole.size());
  const std::lock_guard lock(output_);
  for (size_t at = 0; at < whole.size(); at += kPieceBytes) {
    const auto marker = at + kPieceBytes < whole.size() ? kLaunchPieceMarker : kLaunchMarker;
    if (!try_write(STDOUT_FILENO, fmt::format("{}{}\n", marker, whole.substr(at, kPieceBytes)))) {
      raise(SIGTERM);  // with nobody left to take the report, the run only holds GPUs
      return;
    }
  }
}

}  // namespace diag
