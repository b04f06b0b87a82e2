#pragma once

#include "logs/logged_test.hpp"
#include "report/report.hpp"

namespace diag::import {

// Numbers the GPUs of all logs, so that one GPU is one rank of the report whatever its rank in each
// test was.
class LoggedRanks {
 public:
  // Adds new nodes and ranks to the report. Returns the report's rank for each of the test's.
  std::vector<int> add(const logs::LoggedTest& test, Report& report);
  // The ranks of a test of `count`: those listed in their places, and ranks on no node for the
  // rest.
  std::vector<int> fill_up(const logs::LoggedTest& test, const std::vector<int>& listed,
                           size_t count, Report& report);
  // For a host that only an error names.
  void add_node(const std::string& name, Report& report);

 private:
  Rank new_rank(const logs::ListedRank& listed, Report& report);

  std::map<std::tuple<std::string, std::string, int>, int> ranks_;  // by host, GPU and its sharer
  struct Host {
    size_t node = 0;
    int ranks = 0;
  };
  std::map<std::string, Host> hosts_;
  std::vector<int> unnamed_;
};

}  // namespace diag::import
