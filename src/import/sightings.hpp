#pragma once

#include <set>

#include "logs/logged_test.hpp"
#include "report/report.hpp"

namespace diag::import {

// A test, and what was worked out about it.
struct PlacedTest {
  const logs::LoggedTest& test;
  std::string source;  // "file:line"
  std::string collective;
  std::vector<std::string> nodes;  // those listed
  size_t ranks = 0;                // of one communicator, or 0 if that is not known
  bool is_pair = false;
};

// Empty for none, which in a gap or a finding means all.
std::optional<std::vector<std::string>> known_nodes(const std::vector<std::string>& nodes);

// A finding about one test, whose summary names that test.
struct Sighting {
  Sighting(const PlacedTest& placed, Finding what);

  Finding finding;
  std::string source;
  std::vector<std::string> nodes;
};

// The first one's finding, with the number and the sources of the others.
Finding fold_sightings(const std::vector<const Sighting*>& alike);

// What many tests have in common is one finding.
class Sightings {
 public:
  void add(const PlacedTest& placed, Finding finding) {
    all_.emplace_back(placed, std::move(finding));
  }
  // Leaves out those of tests with a node, path or boundary that was found to be slow.
  void drop_explained(const std::vector<Finding>& findings);
  std::vector<Finding> findings() const;

 private:
  std::vector<Sighting> all_;
};

}  // namespace diag::import
