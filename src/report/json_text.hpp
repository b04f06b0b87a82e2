#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Cuts JSON text into its items without building a tree, which for a large report would take
// gigabytes. Each item is then parsed on its own. All throw InputError.
namespace diag {

inline constexpr size_t kMostJsonDepth = 64;
inline constexpr size_t kMostJsonMembers = 32768;  // of one object

// The length of the object or array that `text` starts with, or empty if it never closes.
// Refuses what is past the limits above.
std::optional<size_t> json_extent(std::string_view text);

// The text between the commas of a closed object or array.
void for_each_json_item(std::string_view container,
                        const std::function<void(std::string_view)>& visit);

// An object's item, as its quoted key and its value.
std::pair<std::string_view, std::string_view> split_json_member(std::string_view item);

// Without white space, and with the controls that JSON allows in strings escaped for a terminal.
void append_compact_json(std::string& out, std::string_view json);

// Scripts, such as copies of the Slurm example of 0.1.0, search a report for "verdict":"pass". A
// space after the colon keeps a node's or a gap's verdict from matching.
std::string set_off_inner_verdicts(std::string_view json);

}  // namespace diag
