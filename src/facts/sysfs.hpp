#pragma once

#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "report/node.hpp"

// The kernel's small files. None of these throws: a file may be missing, or fail when it is read.
namespace diag::facts {

using Path = std::filesystem::path;

// Whether `root` is this machine's own, rather than a copy or a mount of some machine's tree.
bool is_live_root(const Path& root);
bool path_exists(const Path& path);
// The names in a folder, with mlx5_2 before mlx5_10.
std::vector<std::string> list_folder(const Path& folder);
bool natural_less(const std::string& a, const std::string& b);

// Up to 256 KiB, as they are. On failure errno holds the cause.
std::optional<std::string> read_bytes(const Path& file);
// Without the white space around it. Empty for a blank file too.
std::optional<std::string> read_value(const Path& file);
// The same, noting in `unknown` why it failed.
std::optional<std::string> read_fact(const Path& file, const std::string& fact, Reasons& unknown);
// The words that follow `label` on the first line that begins with it.
std::vector<std::string> words_after(const Path& file, std::string_view label);
// Why the device file cannot be opened for reading and writing, if it cannot. Only opening it
// shows what a container's device list allows.
std::optional<std::string> refusal_to_open(const Path& device, bool write = true);

// The number that a text such as "400 Gb/sec (4X NDR)" begins with, unless it is negative.
template <class T>
std::optional<T> leading_number(const std::optional<std::string>& text) {
  if (!text || text->starts_with('-')) return std::nullopt;
  const auto number = parse_number<T>(std::string_view(*text).substr(0, text->find(' ')));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

template <class T>
std::optional<T> read_number(const Path& file) {
  return leading_number<T>(read_value(file));
}

}  // namespace diag::facts
