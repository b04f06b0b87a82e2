#pragma once

#include <array>

#include "report/shape.hpp"

// Matches the measurements of two sides.
namespace diag::compare {

using Samples = std::vector<const Measurement*>;

struct CellKey {
  std::optional<uint64_t> bytes;  // empty for probes
  bool in_place = false;
  auto operator<=>(const CellKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// One collective, type and shape, with the old and the new samples of each size.
struct Series {
  std::string label;
  Shape shape;
  std::map<CellKey, std::array<Samples, 2>> cells;
};

struct Side {
  const Report& report;
  Samples samples;
};

struct Matched {
  std::vector<Series> series;  // only the cells that both sides have
  std::vector<Gap> unmatched;  // with a verdict where the new side should have had it
};

Matched match_series(const Side& old, const Side& now);

// Whether it has a size and a time.
bool is_timed(const Measurement& m);
// The logarithm of its time per byte, so that a difference is a ratio.
double cost_of(const Measurement& m);

}  // namespace diag::compare
