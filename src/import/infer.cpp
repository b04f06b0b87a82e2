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

// The fewest and the most ranks that an all_reduce's busbw / algbw = 2 (n - 1) / n allows.
std::pair<double, double> all_reduce_ranks(const logs::RowReading& reading) {
  constexpr double kRounding = 0.005;
  const auto ranks = [](double factor) { return factor < 2 ? 2 / (2 - factor) : HUGE_VAL; };
  return {std::ceil(ranks((reading.busbw - kRounding) / (reading.algbw + kRounding))),
          std::floor(ranks((reading.busbw + kRounding) / (reading.algbw - kRounding)))};
}

// How many ranks the fastest row shows, if that is more than `listed`. 0 if it only shows more.
std::optional<size_t> more_ranks_in_figures(const logs::LoggedTest& test, size_t listed) {
  const auto collective = find_name<Collective>(test.name);
  if (test.rows.empty() || (!collective && !test.name.empty())) return std::nullopt;
  const logs::Row& row = fastest_row(test);
  const logs::RowReading& reading = row.readings[0];
  if (const auto blocks = blocks_of(row); blocks > 1U) {
    return blocks > listed ? blocks : std::nullopt;
  }
  if (row.op == "none" || row.root || reading.algbw < 0.1 ||
      fits_factor(Collective::kAllReduce, reading, listed)) {
    return std::nullopt;
  }
  // With two ranks the factor is 1, as it is for sendrecv with any number.
  const auto [fewest, most] = all_reduce_ranks(reading);
  if (fewest <= static_cast<double>(std::max<size_t>(listed, 2)) || std::isinf(fewest))
    return std::nullopt;
  return fewest == most && most < 1e9 ? static_cast<size_t>(most) : 0;
}

}  // namespace

size_t rank_count_of(const logs::LoggedTest& test) {
  constexpr size_t kMostRanks = 1 << 18;
  size_t count = std::max(test.ranks.size(), test.stated_ranks);
  for (const logs::ListedRank& listed : test.ranks) {
    count = std::max(count, static_cast<size_t>(std::max(listed.rank, 0)) + 1);
  }
  if (!test.ranks.empty()) {
    count = more_ranks_in_figures(test, count).value_or(test.list_ends_in_dots ? 0 : count);
  }
  return count > std::max(kMostRanks, test.ranks.size()) ? 0 : count;
}

bool has_every_size(const logs::LoggedTest& test) {
  if (!test.sizes || test.rows.empty() || test.rows.back().readings.size() < 2) return false;
  const auto [min_bytes, max_bytes, step, by_factor] = *test.sizes;
  if (min_bytes > max_bytes || step < (by_factor ? 2U : 1U) || (by_factor && min_bytes == 0)) {
    return false;
  }
  uint64_t steps = by_factor ? 0 : (max_bytes - min_bytes) / step;
  for (uint64_t bytes = min_bytes; by_factor && bytes <= max_bytes / step; bytes *= step) ++steps;
  // There is a sweep for each type, operator and root.
  return steps < test.rows.size() && test.rows.size() % (steps + 1) == 0 &&
         test.rows.back().bytes >= test.rows[steps].bytes;
}

std::string collective_of(const logs::LoggedTest& test, size_t ranks, std::string_view file_name) {
  if (!test.name.empty()) return test.name;
  std::vector<std::string> possible;
  for (const Collective collective : all_values<Collective>()) {
    if (test.rows.empty() || fits(collective, test, ranks)) possible.push_back(name_of(collective));
  }
  if (possible.size() == 1) return possible[0];
  std::vector<std::string> mentioned;
  std::vector<std::string> in_file_name;
  const std::string file = logs::letters_of(file_name.substr(file_name.rfind('/') + 1));
  for (const std::string& name : possible) {
    if (test.mentioned.contains(name)) mentioned.push_back(name);
    if (!test.rows.empty() && contains(file, logs::letters_of(name))) in_file_name.push_back(name);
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
