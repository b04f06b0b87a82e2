#include "standin/core/log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "base/process.hpp"
#include "base/text.hpp"
#include "standin/core/config.hpp"
#include "standin/core/driver.hpp"
#include "standin/core/network.hpp"

namespace standin {
namespace {

std::array<char, 1024> warning_buffer{};
int log_version = 0;

FILE* open_log() {
  std::string path = setting("NCCL_DEBUG_FILE");
  for (const auto& [mark, value] :
       {std::pair{"%h", diag::host_name()}, std::pair{"%p", std::to_string(getpid())}}) {
    if (const size_t at = path.find(mark); at != std::string::npos) path.replace(at, 2, value);
  }
  FILE* file = path.empty() ? nullptr : fopen(path.c_str(), "we");
  return file != nullptr ? file : stdout;
}

void write_line(const char* before, const std::string& text) {
  static FILE* const file = open_log();
  const std::string line = fmt::format("{}{}:{}:{} [{}] {}\n", before, diag::host_name(), getpid(),
                                       gettid(), std::max(current_device(), 0), text);
  fputs(line.c_str(), file);
  if (file != stdout) fflush(file);  // NCCL leaves stdout's buffering to the program
}

}  // namespace

void set_log_version(int version) { log_version = version; }

void info(const char* subsystems, const std::string& message) {
  if (is_beside_real_nccl()) return;
  if (setting("NCCL_DEBUG") != "INFO" && setting("NCCL_DEBUG") != "TRACE") return;
  const std::string wanted = setting("NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,ENV");
  bool listed = wanted == "ALL";
  for (const std::string& name : diag::split(subsystems, ",")) {
    listed = listed || diag::contains(wanted, name);
  }
  if (listed != wanted.starts_with('^')) write_line("", "NCCL INFO " + message);
}

int warn(int code, const std::string& message, const std::string& place) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  snprintf(warning_buffer.data(), warning_buffer.size(), "%s", message.c_str());
  if (setting("NCCL_DEBUG", "VERSION") != "VERSION") {
    write_line("\n", place + (log_version >= 23007 ? " (standIn)" : "") + " NCCL WARN " + message);
  }
  return code;
}

const char* last_warning() { return warning_buffer.data(); }

}  // namespace standin
