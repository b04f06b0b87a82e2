#include "logs/nccl_tests_row.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/text.hpp"

namespace diag::logs {
namespace {

using Cells = std::span<const std::string_view>;
constexpr size_t kReadingCells = 4;

std::optional<double> parse_figure(std::string_view word) {
  if (word.ends_with('*')) word.remove_suffix(1);  // rccl-tests marks an error past its threshold
  const auto value = parse_number<double>(word);
  return value && *value >= 0 && *value < 1e19 ? value : std::nullopt;
}

bool is_figure(std::string_view word) { return word == "N/A" || parse_figure(word); }

bool is_type(std::string_view word) {
  constexpr std::array kStems = {"int", "uint", "half", "float", "double",
                                 "bf",  "f8",   "fp",   "char"};
  return word.size() <= 16 &&
         std::ranges::any_of(kStems, [&](const char* stem) { return word.starts_with(stem); });
}

// With no column names the spelling decides: an error always has an exponent, and a count has one
// only from a million on.
bool is_count(std::string_view word, double value, const std::optional<Columns>& columns) {
  return columns ? columns->counts_wrong : !contains(word, "e") || value >= 1e6;
}

std::optional<RowReading> parse_reading(Cells cells, const Row& row,
                                        const std::optional<Columns>& columns) {
  if (cells.size() < kReadingCells) return std::nullopt;
  const auto time = parse_figure(cells[0]);
  const auto algbw = parse_figure(cells[1]);
  const auto busbw = parse_figure(cells[2]);
  const auto check = parse_figure(cells[3]);
  if (!time || !algbw || !busbw || !is_figure(cells[3])) return std::nullopt;
  const double unit_us = columns && columns->time_in_ms ? 1e3 : 1;
  RowReading reading{*time * unit_us, *algbw, *busbw, check.has_value()};
  if (check && is_count(cells[3], *check, columns)) {
    if (*check != std::floor(*check)) return std::nullopt;
    reading.wrong = static_cast<uint64_t>(*check);
  }
  // A bandwidth that the time does not allow means that cells are missing or out of place.
  const double possible_algbw = static_cast<double>(row.bytes) / 1e3 / ((*time + 0.005) * unit_us);
  if (columns && columns->cpu_time) {
    if (*algbw < 0.01) return std::nullopt;
    reading.time_us = static_cast<double>(row.bytes) / 1e3 / *algbw;
  } else if (possible_algbw > 2.5 * (*algbw + 0.005) && reading.time_us >= 1) {
    return std::nullopt;
  }
  return reading;
}

// Columns after the last reading, such as a timestamp, are not figures and are passed over.
void add_readings(Row& row, Cells cells, const std::optional<Columns>& columns) {
  cells = cells.first(std::ranges::find_if_not(cells, is_figure) - cells.begin());
  const bool wide = columns ? columns->per_iteration : cells.size() == 4 * kReadingCells;
  while (!cells.empty() && row.readings.size() < 2) {
    const auto reading = parse_reading(cells, row, columns);
    if (!reading) {
      row.damaged = true;
      return;
    }
    row.readings.push_back(*reading);
    row.readings.back().in_place = row.readings.size() == 2;
    cells = cells.subspan(std::min(cells.size(), (wide ? 2 : 1) * kReadingCells));
  }
  row.has_spare_figures = !cells.empty();
}

// The largest sizes fill their column and touch a prefix such as "node7:".
std::optional<uint64_t> parse_size(std::string_view word) {
  return parse_number<uint64_t>(word.substr(word.rfind(':') + 1));
}

}  // namespace

std::optional<Columns> parse_columns(const Words& words) {
  const auto has = [&](std::string_view name) { return std::ranges::count(words, name) > 0; };
  if (!has("type") || !has("algbw") || !has("busbw")) return std::nullopt;
  if (has("bytes") && has("N")) return Columns{.has_op = has("op"), .time_in_ms = true};
  if (!has("count")) return std::nullopt;
  return Columns{has("redop"), !has("error"), has("cputime"), has("i_min")};
}

size_t find_row(const Words& words, size_t from) {
  for (size_t i = from; i + 2 < words.size(); ++i) {
    if (parse_number<uint64_t>(words[i + 1]) && is_type(words[i + 2]) && parse_size(words[i])) {
      return i;
    }
  }
  return words.size();
}

std::optional<Row> parse_row(const Words& words, const std::optional<Columns>& columns) {
  const size_t start = find_row(words);
  if (start == words.size()) return std::nullopt;
  Row row{.prefix_words = contains(words[start], ":") ? start + 1 : start,
          .bytes = *parse_size(words[start]),
          .count = *parse_number<uint64_t>(words[start + 1]),
          .type = std::string(words[start + 2])};
  Cells cells = Cells(words).subspan(start + 3);
  if (!cells.empty() && cells[0][0] >= 'a' && cells[0][0] <= 'z' && cells[0].size() <= 16) {
    row.op = cells[0];
    cells = cells.subspan(1);
  }
  // A time may be a whole number too, but then the figures come in fours without it.
  const auto root = cells.empty() ? std::nullopt : parse_number<int>(cells[0]);
  const size_t figures = std::ranges::find_if_not(cells, is_figure) - cells.begin();
  if (root && (*root <= 0 || figures % kReadingCells == 1)) {
    if (*root >= 0) row.root = root;
    cells = cells.subspan(1);
  }
  add_readings(row, cells, columns);
  row.damaged |= row.readings.size() < 2 && !std::ranges::all_of(cells, is_figure);
  return row;
}

bool continue_row(Row& row, const Words& words, const std::optional<Columns>& columns) {
  if (row.damaged || row.readings.size() == 2) return false;
  // Some launchers put their prefix before each piece, and some only before each line.
  const bool prefixed = !std::ranges::all_of(words, is_figure) || words.size() % kReadingCells != 0;
  const size_t before = row.readings.size();
  Row continued = row;
  add_readings(continued,
               Cells(words).subspan(prefixed ? std::min(row.prefix_words, words.size()) : 0),
               columns);
  if (continued.damaged || continued.readings.size() == before) return false;
  row = continued;
  return true;
}

std::optional<Row> parse_wrapped_row(std::string_view start, std::string_view rest,
                                     const std::optional<Columns>& columns) {
  for (const char* between : {" ", ""}) {
    const std::string whole = std::string(start).append(between).append(rest);
    auto row = parse_row(words_of(whole), columns);
    if (row && !row->damaged && !row->has_spare_figures && row->readings.size() == 2) return row;
  }
  return std::nullopt;
}

void add_reading(Row& row, const Words& cells, const Columns& columns, bool in_place) {
  auto reading = parse_reading(cells, row, columns);
  row.damaged |= !reading;
  if (!reading) return;
  reading->in_place = in_place;
  row.readings.push_back(*reading);
}

}  // namespace diag::logs
