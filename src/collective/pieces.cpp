#include "collective/pieces.hpp"

#include <algorithm>
#include <bit>

namespace diag {
namespace {

constexpr uint64_t kLongestPiece = uint64_t{1} << 30;

// The finaliser of SplitMix64.
uint64_t mix_seed(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

template <class F>
void fit_to_mantissa(Recipe& recipe) {
  const uint32_t precision = std::min(F::kMantissa + 1, 24);
  if (recipe.op == RedOp::kSum) {
    // The total stays below (turns + 1) << draw_bits. A third of the bits is kept for the draws.
    recipe.turns = std::min(recipe.ranks, (1U << (precision - precision / 3)) - 1);
    recipe.draw_bits = precision - std::bit_width(recipe.turns);
  } else {
    recipe.draw_bits = precision - 1;
  }
  recipe.reciprocal = decode<F>(encode<F>(as_real<F>(1.0 / recipe.ranks)));
}

Recipe recipe_from(const Pattern& pattern, uint64_t position) {
  Recipe recipe{
      .type = pattern.type,
      .op = pattern.op,
      .key = static_cast<uint32_t>(mix_seed(mix_seed(pattern.seed + 1) + (position >> 32))),
      .first = static_cast<uint32_t>(position),
      .ranks = static_cast<uint32_t>(pattern.ranks),
      .rank = static_cast<uint32_t>(std::max(pattern.rank, 0)),
      .turns = 1,
      .reduced = pattern.rank == kReducedOverRanks,
      .flip = pattern.inverted ? ~uint64_t{0} : 0};
  with_format(pattern.type, [&]<class F>(F) {
    if constexpr (F::kFloating) fit_to_mantissa<F>(recipe);
  });
  return recipe;
}

}  // namespace

std::vector<Piece> pieces_of(const Pattern& pattern, uint64_t count) {
  std::vector<Piece> pieces;
  for (uint64_t offset = 0; offset < count; offset += pieces.back().count) {
    const uint64_t position = pattern.first_index + offset;
    const uint64_t length = std::min(count - offset, kLongestPiece - position % kLongestPiece);
    pieces.push_back({recipe_from(pattern, position), offset, static_cast<uint32_t>(length)});
  }
  return pieces;
}

}  // namespace diag
