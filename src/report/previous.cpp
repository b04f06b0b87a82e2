#include "report/previous.hpp"

#include <unistd.h>

#include <fstream>

#include "base/file.hpp"
#include "base/text.hpp"
#include "report/io.hpp"

namespace diag {
namespace {

// From the first bytes alone, because a run saves often and its report can be large.
std::optional<std::string> command_that_wrote(const std::string& path) {
  std::string head(256, ' ');
  std::ifstream(path).read(head.data(), std::ssize(head));
  const std::vector<std::string> words = split(head, "\"{}:, \t\r\n");
  const auto key = std::ranges::find(words, "command");
  if (words.end() - key < 2) return std::nullopt;
  const bool plain = std::ranges::all_of(key[1], [](char c) { return c >= 'a' && c <= 'z'; });
  return plain ? std::optional(key[1]) : std::nullopt;
}

}  // namespace

void keep_previous_report(const std::string& path, const std::string& command) {
  namespace fs = std::filesystem;
  if (path != kDefaultReportPath || !fs::is_regular_file(path)) return;
  const std::string writer = command_that_wrote(path).value_or("previous");
  if (writer == command) return;
  const fs::path kept = fs::path(path).replace_extension(writer + ".json");
  fs::remove(kept);
  fs::copy_file(path, kept);
  try_write(STDERR_FILENO,
            fmt::format("nccl-diag: the earlier {} is kept as {}\n", path, kept.string()));
}

}  // namespace diag
