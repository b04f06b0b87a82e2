#pragma once

#include <cstdint>

#include "collective/types.hpp"

namespace diag {

inline constexpr int kReducedOverRanks = -1;

// Names a run of test data. Values differ by rank, position and seed, and their reduction is exact
// in any order, so any rank can compute what it must receive.
struct Pattern {
  DataType type = DataType::kFloat;
  RedOp op = RedOp::kNone;
  int ranks = 1;
  int rank = 0;  // whose input this is, or kReducedOverRanks for the result
  uint64_t seed = 0;
  uint64_t first_index = 0;  // the position of the run's first element in that rank's input
  bool inverted = false;     // every bit flipped: what an output holds before it is written
};

struct Mismatch {
  uint64_t wrong = 0;  // elements
  // The first wrong element, counted from the start of the run.
  uint64_t index = 0;
  uint64_t expected_bits = 0;
  uint64_t actual_bits = 0;
};

}  // namespace diag
