#pragma once

#include "collective/formats.hpp"

// The arithmetic of test data, shared by the host and the kernels.
//
// Each position has a hash, from which any number of further values can be drawn. A rank's input
// is built from the difference of two consecutive draws, so the ranks' inputs telescope and the
// result costs one draw, however many ranks there are. Where a format is too narrow for every rank
// to take part at once, the ranks take turns from one position to the next.
namespace diag {

// A Pattern made ready for a stretch of positions that fit 32 bits. See pieces_of().
struct Recipe {
  DataType type;
  RedOp op;
  uint32_t key;    // from the seed and the positions' upper half
  uint32_t first;  // the first position's lower half
  uint32_t ranks;
  uint32_t rank;
  uint32_t turns;      // the ranks that have their turn at each position
  uint32_t draw_bits;  // of the whole numbers that floating values are made from
  bool reduced;
  uint64_t flip;
  double reciprocal;  // 1 / ranks, rounded to the data type as NCCL does
};

DIAG_SHARED uint32_t position_hash(const Recipe& recipe, uint32_t index) {
  uint32_t hash = (recipe.first + index) * 0x9e3779b1U ^ recipe.key;
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  return hash ^ hash >> 13;
}

DIAG_SHARED uint32_t draw(uint32_t hash, uint32_t number) {
  return (hash ^ number * 0x632be5abU) * 0xc2b2ae35U;
}

template <class F>
DIAG_SHARED typename F::Bits draw_element(uint32_t hash, uint32_t number) {
  if constexpr (F::kWidth == 64) {
    return draw(hash, number) * 0x9e3779b97f4a7c15ULL;
  } else {
    return draw(hash, number) >> (32 - F::kWidth);
  }
}

// The rank's place in this position's queue. Places below `turns` have their turn.
DIAG_SHARED uint32_t place_of(const Recipe& recipe, uint32_t index) {
  if (recipe.turns == recipe.ranks) return recipe.rank;
  const uint32_t place = recipe.rank + (recipe.first + index) * recipe.turns % recipe.ranks;
  return place < recipe.ranks ? place : place - recipe.ranks;
}

// Odd terms, so none is zero. They add up to the reduced value modulo the format's range.
template <class F>
DIAG_SHARED typename F::Bits integer_term(const Recipe& recipe, uint32_t hash, bool reduced) {
  if (reduced) return recipe.ranks + 2 * draw_element<F>(hash, recipe.ranks);
  const auto before = recipe.rank == 0 ? 0 : draw_element<F>(hash, recipe.rank);
  return 1 + 2 * (draw_element<F>(hash, recipe.rank + 1) - before);
}

template <class F>
DIAG_SHARED typename F::Bits integer_at(const Recipe& recipe, uint32_t index, RedOp op,
                                        bool reduced) {
  using Bits = typename F::Bits;
  const uint32_t hash = position_hash(recipe, index);
  if (op == RedOp::kSum || op == RedOp::kAvg) {
    const Bits term = integer_term<F>(recipe, hash, reduced);
    if (op == RedOp::kSum || !reduced) return term;
    return divide_integer<F>(term, recipe.ranks, is_signed_integer(recipe.type));
  }
  const bool leads = reduced || place_of(recipe, index) == 0;
  if (op == RedOp::kProd) {
    // Multiplying numbers of the form 1 + (term << half the width) adds their terms.
    const Bits factor = 1 + (integer_term<F>(recipe, hash, reduced) << F::kWidth / 2);
    return leads ? factor * (draw_element<F>(hash, 0) | 1) : factor;
  }
  // The leader draws from the upper half of the range, and the others from the lower.
  const Bits order = leads ? draw_element<F>(hash, 0) | F::kSign
                           : draw_element<F>(hash, recipe.rank + 1) & (F::kSign - 1);
  return (op == RedOp::kMax ? order : ~order) ^ (is_signed_integer(recipe.type) ? F::kSign : 0);
}

// A position's values share a power of two, which varies the exponent and keeps sums exact.
template <class F>
DIAG_SHARED typename F::Bits scaled(uint32_t whole, uint32_t hash, bool negative) {
  const typename F::Bits doublings = hash & 3;
  return (encode_whole<F>(whole) + (doublings << F::kMantissa)) | (negative ? F::kSign : 0);
}

template <class F>
DIAG_SHARED typename F::Bits floating_at(const Recipe& recipe, uint32_t index, RedOp op,
                                         bool reduced) {
  const uint32_t hash = position_hash(recipe, index);
  const uint32_t unit = 1U << recipe.draw_bits;
  const uint32_t shift = 32 - recipe.draw_bits;
  const uint32_t place = reduced ? 0 : place_of(recipe, index);
  if (op == RedOp::kSum) {
    // The terms are whole and of one sign, so no partial sum is larger than the total.
    const bool negative = hash & 4;
    if (reduced) {
      return scaled<F>(recipe.turns * unit + (draw(hash, recipe.turns) >> shift), hash, negative);
    }
    // Masks and not branches, which would keep GCC from vectorising the host's loop.
    const uint32_t before = draw(hash, place) >> shift & -uint32_t{place != 0};
    const uint32_t term = unit + (draw(hash, place + 1) >> shift) - before;
    return scaled<F>(term, hash, negative) & -static_cast<typename F::Bits>(place < recipe.turns);
  }
  const uint32_t lead = unit + (draw(hash, 0) >> shift);
  if (op == RedOp::kAvg) {
    // NCCL scales each input by a rounded 1 / ranks, so a sum of several would depend on order.
    if (!reduced) return place == 0 ? scaled<F>(lead, hash, false) : 0;
    const auto value = static_cast<Real<F>>(static_cast<int32_t>(lead << (hash & 3)));
    return encode<F>(value * as_real<F>(recipe.reciprocal));
  }
  if (op == RedOp::kProd) {
    // Every rank contributes a sign, and the leader the size.
    const uint32_t from = reduced ? 0 : recipe.rank;
    const uint32_t to = reduced ? recipe.ranks : recipe.rank + 1;
    const bool negative = ((from == 0 ? 0 : draw(hash, from)) ^ draw(hash, to)) >> 31;
    return place == 0 ? scaled<F>(lead, hash, negative) : scaled<F>(1, 0, negative);
  }
  if (place == 0) return scaled<F>(lead, hash, op == RedOp::kMin);
  const uint32_t other = draw(hash, recipe.rank + 1);
  return scaled<F>(other >> shift | 1, hash, other >> (shift - 1) & 1);
}

// `op` and `reduced` repeat the recipe's, so that a loop can pass constants and lose its branches.
template <class F>
DIAG_SHARED typename F::Bits element_at(const Recipe& recipe, uint32_t index, RedOp op,
                                        bool reduced) {
  const auto flip = static_cast<typename F::Bits>(recipe.flip);
  if (op == RedOp::kNone) return flip ^ draw_element<F>(position_hash(recipe, index), recipe.rank);
  if constexpr (F::kFloating) {
    return flip ^ floating_at<F>(recipe, index, op, reduced);
  } else {
    return flip ^ integer_at<F>(recipe, index, op, reduced);
  }
}

template <class Bits>
DIAG_SHARED bool within_two_last_places(Bits a, Bits b) {
  return (a > b ? a - b : b - a) <= 2;
}

// Only a floating average has a tolerance: that of nccl-tests, around the result of scaling before
// the sum or of dividing after it. The two part ways where 1 / ranks is subnormal.
template <class F>
DIAG_SHARED bool is_right(const Recipe& recipe, uint32_t index, typename F::Bits actual) {
  const auto expected = element_at<F>(recipe, index, recipe.op, recipe.reduced);
  if constexpr (F::kFloating) {
    if (actual != expected && recipe.op == RedOp::kAvg && recipe.reduced && recipe.flip == 0) {
      const uint32_t hash = position_hash(recipe, index);
      const uint32_t lead = (1U << recipe.draw_bits) + (draw(hash, 0) >> (32 - recipe.draw_bits));
      const auto divided = encode<F>(decode<F>(scaled<F>(lead, hash, false)) / recipe.ranks);
      return within_two_last_places(actual, expected) || within_two_last_places(actual, divided);
    }
  }
  return actual == expected;
}

template <RedOp Op>
struct OpConstant {
  static constexpr RedOp kOp = Op;
};

template <class Visitor>
DIAG_SHARED auto with_op(RedOp op, Visitor visit) {
  switch (op) {
    case RedOp::kSum:
      return visit(OpConstant<RedOp::kSum>{});
    case RedOp::kProd:
      return visit(OpConstant<RedOp::kProd>{});
    case RedOp::kMax:
      return visit(OpConstant<RedOp::kMax>{});
    case RedOp::kMin:
      return visit(OpConstant<RedOp::kMin>{});
    case RedOp::kAvg:
      return visit(OpConstant<RedOp::kAvg>{});
    default:
      return visit(OpConstant<RedOp::kNone>{});
  }
}

}  // namespace diag
