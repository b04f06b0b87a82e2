#pragma once

#include <map>

#include "logs/nccl_tests_row.hpp"

// A run of nccl-tests or rccl-tests, whatever format it was read from.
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

// What the processes of one host said.
struct HostLog {
  std::string error;
  std::vector<std::string> warnings;  // NCCL's
  std::map<std::string, std::string> settings;
  std::string network;     // "IB", "Socket"
  std::string interfaces;  // that its sockets use, as NCCL lists them
  bool lacks_libibverbs = false;
  bool lacks_rdma_device = false;
};

// The sizes that a test was asked for.
struct SizeRange {
  uint64_t min_bytes = 0;
  uint64_t max_bytes = 0;
  uint64_t step = 0;
  bool by_factor = false;
};

struct LoggedTest {
  size_t line = 0;
  std::string name;                 // "all_reduce", where the log says
  std::set<std::string> mentioned;  // programs named in the lines before it, likewise
  std::optional<std::string> library_version;
  std::set<std::string> mismatched_versions;
  std::optional<std::string> network;
  bool rccl = false;
  bool cpu = false;  // from `nccl-diag bench` on the cpu backend
  bool has_options = false;
  std::optional<SizeRange> sizes;
  std::optional<int> iterations;
  std::vector<ListedRank> ranks;
  bool list_ends_in_dots = false;
  size_t stated_ranks = 0;  // where the format gives their number and no list
  std::optional<Columns> columns;
  std::vector<Row> rows;
  size_t copies = 1;  // runs whose output is mixed
  size_t footers = 0;
  bool out_of_bounds = false;
  std::optional<std::string> below_minimum;  // the average that NCCL_TESTS_MIN_BW rejected
  std::string error;                         // the first
  std::string launcher_error;                // counts only if the test never finished
  bool launch_failed = false;                // so the program never ran
  std::map<std::string, HostLog> hosts;      // by short name

  bool finished() const { return footers >= copies; }
};

struct ParsedLog {
  std::vector<LoggedTest> tests;
  std::vector<size_t> unread_lines;  // they look like part of a table
};

}  // namespace diag::logs
