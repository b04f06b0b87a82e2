#pragma once

#include "logs/nccl_tests.hpp"
#include "report/report.hpp"

// Findings about how a logged test ended, apart from its speed.
namespace diag::import {

struct PlacedTest {
  const logs::LoggedTest& test;
  std::string collective;
  std::vector<std::string> nodes;
  std::string source;  // "file:line"
};

// Why the test stopped. Empty if it finished, or if the log just ends.
std::string error_of(const logs::LoggedTest& test);

// For a test that failed or never finished.
Finding stopped_finding(const PlacedTest& placed);

// Wrong data, a missed minimum, and processes that never joined one another.
std::vector<Finding> result_findings(const PlacedTest& placed);

}  // namespace diag::import
