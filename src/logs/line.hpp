#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Undoes what launchers, terminals and NCCL's own logging do to a line of nccl-tests.
namespace diag::logs {

using Words = std::vector<std::string_view>;
using HostNames = std::set<std::string, std::less<>>;

inline constexpr size_t kMostQuoted = 300;  // bytes of an error

// Removes the first line from the text, whichever way it ends.
std::string_view take_line(std::string_view& text);
Words words_of(std::string_view text);
// With one space between them.
std::string join_words(std::string_view text);
// Trimmed, and empty if the key is not there.
std::string_view text_after(std::string_view text, std::string_view key);
// In lower case, and without all else.
std::string letters_of(std::string_view text);
// Tools that rewrite a table make "1024.0" of a whole number.
std::string_view without_zero_fraction(std::string_view number);
// Without its domain, as NCCL prints a host.
std::string short_name(std::string_view host);
// The version that the text starts with: "2.28.9+cuda12.8", or NCCL's code for it, 22809.
std::optional<std::string> version_in(std::string_view text);
// "all_reduce" from "/opt/all_reduce_perf_mpi".
std::string program_stem(std::string_view word);

// With ASCII for the spaces and minus signs of web pages and word processors.
std::string with_plain_characters(std::string_view line);

// The same, and without colour codes, the bars of a Markdown table, and Open MPI's tags, which can
// stand in the middle of a line.
std::string without_markup(std::string_view line);
// MPICH puts the "[0]" that starts a line before each piece of a row too.
std::string without_rank_labels(std::string_view line);

// nccl-tests prints a row in three pieces, and a message of NCCL may follow any of them with no
// space between: "sum      -1node7:812:812 [0] NCCL INFO Launch mode Parallel".
struct SplitLine {
  std::string_view own;
  std::string_view message;
};
SplitLine split_off_message(std::string_view line, const HostNames& hosts);

}  // namespace diag::logs
