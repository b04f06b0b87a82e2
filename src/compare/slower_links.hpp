#pragma once

#include <functional>

#include "compare/links.hpp"

// Tells links that got slower from those that dipped by chance, and finds what they have in common.
namespace diag::compare {

// A part in one direction or both, or the ends of a path.
struct Candidate {
  std::vector<Part> parts;
  Direction direction = Direction::kBoth;
  auto operator<=>(const Candidate&) const = default;  // NOLINT(modernize-use-nullptr)
};

using Witnesses = std::vector<const LinkReading*>;

struct LinkTest {
  double shared = 0;  // the slowdown of the whole series, which is no link's own
  double tolerance = 0;
  double risk = 0;
  // Whether the new run's own retests found it slow.
  std::function<bool(const Candidate&, const Witnesses&)> confirmed;
};

struct SlowerLinks {
  std::vector<std::pair<Candidate, Witnesses>> placed;
  Witnesses scattered;  // one for each further link, where together they are too many for chance
};

SlowerLinks find_slower_links(const std::vector<LinkReading>& readings, const LinkTest& test);

}  // namespace diag::compare
