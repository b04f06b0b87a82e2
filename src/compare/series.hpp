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
  std::vector<Gap> unmatched;
  bool new_side_lacks_some = false;
};

Matched match_series(const Side& old, const Side& now);

}  // namespace diag::compare
