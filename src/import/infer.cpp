#include "import/infer.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "collective/collective.hpp"

namespace diag::import {
namespace {

// Bandwidths are printed with two decimals, so the fastest row has the most digits.
const logs::Row& fastest_row(const logs::LoggedTest& test) {
  return *std::ranges::max_element(test.rows, {}, [](const logs::Row& row) {
    return std::pair(row.readings[0].algbw, row.bytes);
  });
}

// The size over the count's bytes: the number of ranks where each has a block, and otherwise 1.
std::optional<uint64_t> blocks_of(const logs::Row& row) {
  const auto type = find_name<DataType>(row.type);
  if (!type || row.count == 0) return std::nullopt;
  return row.bytes / element_bytes(*type) / row.count;
}

bool has_blocks(Collective collective) {
  return layout_of(collective, DataType::kInt8, 64, 0, 2).count < 64;
}

bool fits_factor(Collective collective, const logs::RowReading& reading, uint64_t ranks) {
  const double slack = 0.016 + 0.001 * reading.algbw;
  const auto off = [&](uint64_t n) {
    return reading.busbw - reading.algbw * bus_factor(collective, std::min<uint64_t>(n, 1 << 30));
  };
  return ranks > 0 ? std::abs(off(ranks)) <= slack : off(2) >= -slack && off(1 << 30) <= slack;
}

bool fits(Collective collective, const logs::LoggedTest& test, size_t ranks) {
  using enum Collective;
  const logs::Row& row = fastest_row(test);
  // sendrecv prints "sum" in new versions and no operator in old ones.
  if (collective != kSendRecv && reduces(collective) != (row.op != "none")) return false;
  if (has_root(collective) != row.root.has_value()) return false;
  // Old versions have an operator column, left blank, for alltoall but not for all_gather.
  if (test.columns && !test.columns->counts_wrong && row.op == "none" && !row.root &&
      collective != kSendRecv && test.columns->has_op != (collective == kAllToAll)) {
    return false;
  }
  if (row.readings.size() == 2 && row.readings[0].wrong &&
      row.readings[1].checked == (collective == kAllToAll || collective == kSendRecv)) {
    return false;
  }
  const auto blocks = blocks_of(row);
  if (blocks && ranks != 1 && has_blocks(collective) != (*blocks > 1)) return false;
  return fits_factor(collective, row.readings[0],
                     ranks == 0 && blocks > 1U ? *blocks : uint64_t{ranks});
}

std::string letters_of(std::string_view text) {
  std::string letters;
  for (const unsigned char c : text) {
    if (std::isalpha(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

}  // namespace

std::string collective_of(const logs::LoggedTest& test, size_t ranks, std::string_view file_name) {
  if (!test.name.empty()) return test.name;
  std::vector<std::string> possible;
  for (const Collective collective : all_values<Collective>()) {
    if (test.rows.empty() || fits(collective, test, ranks)) possible.push_back(name_of(collective));
  }
  if (possible.size() == 1) return possible[0];
  std::vector<std::string> mentioned;
  std::vector<std::string> in_file_name;
  const std::string file = letters_of(file_name.substr(file_name.rfind('/') + 1));
  for (const std::string& name : possible) {
    if (test.mentioned.contains(name)) mentioned.push_back(name);
    if (!test.rows.empty() && contains(file, letters_of(name))) in_file_name.push_back(name);
  }
  if (mentioned.size() == 1) return mentioned[0];
  return in_file_name.size() == 1 ? in_file_name[0] : "unknown";
}

std::optional<double> bus_factor_of(const logs::LoggedTest& test, const std::string& collective,
                                    size_t ranks) {
  if (test.rows.empty()) return std::nullopt;
  const logs::RowReading& fastest = fastest_row(test).readings[0];
  const auto known = find_name<Collective>(collective);
  if (known && ranks > 0 && fits_factor(*known, fastest, ranks)) return bus_factor(*known, ranks);
  return fastest.algbw >= 0.5 ? std::optional(fastest.busbw / fastest.algbw) : std::nullopt;
}

}  // namespace diag::import
