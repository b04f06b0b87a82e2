#pragma once

#include "compare/series.hpp"

// Holds each reading to what the same link carried in the old run.
namespace diag::compare {

// A node, or on a one-way link the rank at that position on it. Ranks' numbers differ between runs.
struct Part {
  std::string node;
  std::optional<int> position;
  auto operator<=>(const Part&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct LinkReading {
  const Measurement* measurement;  // of the new run
  std::vector<Part> parts;         // on a one-way link, the sender first
  double slowdown;                 // the logarithm of its time over the old one
};

// One for each link and round of the new run, retests included, whose parts the old run had too.
// None where the series is one group's sweep, which is judged whole.
std::vector<LinkReading> link_readings(const Series& series, const Side& old, const Side& now);

}  // namespace diag::compare
