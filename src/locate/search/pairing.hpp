#pragma once

#include <vector>

#include "locate/evidence/pair_results.hpp"

// Disjoint pairs of the positions 0 to count - 1. With an odd count one position sits out.
namespace diag::locate {

// How many rounds it takes for every pair to meet once.
int rounds_for_all_pairs(int count);
std::vector<Pair> round_robin(int count, int round);

// Round 0 pairs neighbours and round 1 far positions, and the two together join all positions in
// one ring, so that any split of the cluster is crossed. Later rounds are drawn by `seed`, so
// that with any one of them each half of the positions holds a pair.
std::vector<Pair> near_and_far(int count, int round, unsigned seed);

}  // namespace diag::locate
