#pragma once

#include "import/sightings.hpp"
#include "locate/offline.hpp"

namespace diag::import {

// Why the test stopped. Empty if it finished, or if the log just ends.
std::string error_of(const logs::LoggedTest& test);

// What the log of a test that failed or never finished says about why, by a live run's causes.
struct Failure {
  Sighting sighting;
  std::string likeness;  // equal for the same error in another test or on another node
  // Where the error is of a node's own GPU or software: the nodes that had it.
  std::vector<Suspect> reporters;
  // For a test of two nodes, unless its cause is known and is not between them.
  std::optional<locate::FailedRun> run;
};

Failure failure_of(const PlacedTest& placed);

}  // namespace diag::import
