#pragma once

#include <vector>

#include "collective/pattern.hpp"
#include "collective/recipe.hpp"

namespace diag {

// A part of a run of test data, short enough for loops and kernels to count in 32 bits.
struct Piece {
  Recipe recipe;
  uint64_t offset;  // in elements, from the start of the run
  uint32_t count;
};

std::vector<Piece> pieces_of(const Pattern& pattern, uint64_t count);

}  // namespace diag
