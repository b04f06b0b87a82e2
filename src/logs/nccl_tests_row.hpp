#pragma once

#include <cstdint>
#include <optional>

#include "logs/line.hpp"

// One row of nccl-tests' table, in any of its versions.
namespace diag::logs {

// What the line of column names says.
struct Columns {
  bool has_op = false;
  bool counts_wrong = false;  // "#wrong". The old "error" is the largest deviation, not a count.
  bool cpu_time = false;      // the time is that of the call, not of the operation
  bool per_iteration = false;
  bool time_in_ms = false;  // before 2019
};

struct RowReading {
  double time_us = 0;
  double algbw = 0;
  double busbw = 0;
  bool checked = false;
  std::optional<uint64_t> wrong;
  bool in_place = false;
};

struct Row {
  size_t line = 0;
  size_t prefix_words = 0;  // of a launcher or a timestamp
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::string type;
  std::string op = "none";
  std::optional<int> root;
  std::vector<RowReading> readings;  // out of place, then in place
  bool damaged = false;              // it has figures that could not be read
  bool has_spare_figures = false;
};

std::optional<Columns> parse_columns(const Words& words);

// The position of the first size, count and type from `from` on, or words.size().
size_t find_row(const Words& words, size_t from = 0);

// Empty unless the words hold a size, a count and a type. A torn row lacks readings.
std::optional<Row> parse_row(const Words& words, const std::optional<Columns>& columns);

// Adds the readings of a line that holds nothing else. False if it is no such line.
bool continue_row(Row& row, const Words& words, const std::optional<Columns>& columns);

// The row that a line break parted after `start`, between two cells or inside one.
std::optional<Row> parse_wrapped_row(std::string_view start, std::string_view rest,
                                     const std::optional<Columns>& columns);

// From a time, algbw, busbw and check that another format gave. If they are none, it is damaged.
void add_reading(Row& row, const Words& cells, const Columns& columns, bool in_place);

}  // namespace diag::logs
