#pragma once

#include "import/failure.hpp"

namespace diag::import {

// Weighs the tests that did not end well against one another, and against those that did.
class Failures {
 public:
  // Returns the nodes that its error names, which its list of ranks may lack.
  std::vector<std::string> add(const PlacedTest& placed, bool ended_well);
  // The findings of all failures and of the pairs' speed, with their causes.
  locate::OfflineDiagnosis diagnose(const Report& report, size_t pairs) const;

 private:
  struct Stopped {
    Failure failure;
    std::string collective;
    // Its last size, if its log does not say where it should have ended.
    std::optional<uint64_t> open_end_bytes;
  };
  bool may_be_cut_short(const Stopped& stopped, size_t pairs) const;

  std::vector<Stopped> stopped_;
  std::map<std::string, uint64_t> largest_bytes_;  // of any pair, by collective
  // Those that a node had in every test.
  std::map<std::string, std::map<std::string, std::string>> steady_settings_;
};

}  // namespace diag::import
