#include "facts/sysfs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/file.hpp"

namespace diag::facts {

bool is_live_root(const Path& root) {
  std::error_code ignored;
  return std::filesystem::equivalent(root, "/", ignored);
}

bool path_exists(const Path& path) { return access(path.c_str(), F_OK) == 0; }

bool natural_less(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

std::vector<std::string> list_folder(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end(), natural_less);
  return names;
}

std::optional<std::string> read_bytes(const Path& file) {
  const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd) return std::nullopt;
  std::string bytes;
  std::array<char, 4096> block;
  while (bytes.size() < size_t{256} * 1024) {
    const ssize_t count = read(fd.get(), block.data(), block.size());
    if (count < 0) return std::nullopt;
    if (count == 0) break;
    bytes.append(block.data(), count);
  }
  return bytes;
}

std::optional<std::string> read_value(const Path& file) {
  const auto bytes = read_bytes(file);
  if (!bytes) return std::nullopt;
  errno = ENODATA;
  const std::string_view value = trim(*bytes);
  return value.empty() ? std::nullopt : std::optional<std::string>(value);
}

std::optional<std::string> read_fact(const Path& file, const std::string& fact, Reasons& unknown) {
  auto value = read_value(file);
  if (!value) {
    const std::string cause = std::generic_category().message(errno);
    unknown[fact] = file.filename().string() + ": " + cause;
  }
  return value;
}

std::vector<std::string> words_after(const Path& file, std::string_view label) {
  for (const std::string& line : split(read_bytes(file).value_or(""), "\n")) {
    if (line.starts_with(label)) return split(line.substr(label.size()));
  }
  return {};
}

std::optional<std::string> refusal_to_open(const Path& device, bool write) {
  const Fd fd(open(device.c_str(), (write ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK));
  if (fd) return std::nullopt;
  return std::generic_category().message(errno);
}

}  // namespace diag::facts
