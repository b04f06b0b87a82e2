#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

// Undoes what launchers, terminals and NCCL's own logging do to a line of nccl-tests.
namespace diag::logs {

using Words = std::vector<std::string_view>;
using HostNames = std::set<std::string, std::less<>>;

Words words_of(std::string_view text);

// Without colour codes, and without mpirun's tags, which can stand in the middle of a line.
std::string without_markup(std::string_view line);

// nccl-tests prints a row in three pieces, and a message of NCCL may follow any of them with no
// space between: "sum      -1node7:812:812 [0] NCCL INFO Launch mode Parallel".
struct SplitLine {
  std::string_view own;
  std::string_view message;
};
SplitLine split_off_message(std::string_view line, const HostNames& hosts);

}  // namespace diag::logs
