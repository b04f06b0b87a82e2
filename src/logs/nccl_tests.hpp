#pragma once

#include "logs/nccl_tests_row.hpp"

// Finds the runs of nccl-tests or rccl-tests in a log.
namespace diag::logs {

// A line of the list under "Using devices".
struct ListedRank {
  int rank = 0;
  int group = 0;
  std::string host;
  std::optional<int> device;
  std::string bus;  // "0000:1b:00", or "0x1b" in old versions
  std::string model;
};

struct LoggedTest {
  size_t line = 0;
  std::string name;                 // "all_reduce", where the log says
  std::set<std::string> mentioned;  // programs named in the lines before it, likewise
  std::optional<std::string> library_version;
  std::optional<std::string> network;
  bool rccl = false;
  bool cpu = false;  // from `nccl-diag bench` on the cpu backend
  bool has_options = false;
  std::optional<int> iterations;
  std::vector<ListedRank> ranks;
  std::optional<Columns> columns;
  std::vector<Row> rows;
  size_t copies = 1;  // runs whose output is mixed
  size_t footers = 0;
  bool out_of_bounds = false;
  std::optional<std::string> below_minimum;  // the average that NCCL_TESTS_MIN_BW rejected
  std::string error;
  std::string launcher_error;  // counts only if the test never finished

  bool finished() const { return footers >= copies; }
};

struct ParsedLog {
  std::vector<LoggedTest> tests;
  std::vector<size_t> unread_lines;  // they look like part of a table
};

ParsedLog parse_log(std::string_view text);

}  // namespace diag::logs
