#include "collective/host_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "collective/pieces.hpp"

namespace diag {
namespace {

// The recipe is a copy, so that the compiler knows that writing to `out` leaves it alone.
template <class F, RedOp Op>
DIAG_SHARED void generate_with(const Recipe recipe, typename F::Bits* out, uint32_t count) {
  if (recipe.reduced) {
    for (uint32_t i = 0; i < count; ++i) out[i] = element_at<F>(recipe, i, Op, true);
  } else if (recipe.turns == recipe.ranks) {  // NOLINT(bugprone-branch-clone): has no division
    for (uint32_t i = 0; i < count; ++i) out[i] = element_at<F>(recipe, i, Op, false);
  } else {
    for (uint32_t i = 0; i < count; ++i) out[i] = element_at<F>(recipe, i, Op, false);
  }
}

#ifdef __x86_64__
// The baseline instruction set has no 32-bit vector multiplication.
template <class F, RedOp Op>
__attribute__((target("avx2"))) void generate_with_avx2(const Recipe& recipe, uint32_t* out,
                                                        uint32_t count) {
  generate_with<F, Op>(recipe, out, count);
}
#endif

template <class F>
void generate(const Recipe& recipe, typename F::Bits* out, uint32_t count) {
  with_op(recipe.op, [&]<RedOp Op>(OpConstant<Op>) {
    if constexpr (F::kWidth == 32 && (Op == RedOp::kSum || Op == RedOp::kNone)) {
#ifdef __x86_64__
      if (__builtin_cpu_supports("avx2")) return generate_with_avx2<F, Op>(recipe, out, count);
#endif
      generate_with<F, Op>(recipe, out, count);
    } else {
      // One loop for the rarer cases, which keeps the build short.
      const Recipe copy = recipe;
      for (uint32_t i = 0; i < count; ++i) out[i] = element_at<F>(copy, i, Op, copy.reduced);
    }
  });
}

template <class F>
void verify_piece(const Piece& piece, const typename F::Bits* run, Mismatch& mismatch) {
  std::array<typename F::Bits, 1024> expected;
  for (uint32_t done = 0; done < piece.count; done += expected.size()) {
    const auto count = std::min<uint32_t>(expected.size(), piece.count - done);
    const auto* actual = run + piece.offset + done;
    Recipe recipe = piece.recipe;
    recipe.first += done;
    generate<F>(recipe, expected.data(), count);
    if (std::equal(actual, actual + count, expected.data())) continue;
    for (uint32_t i = 0; i < count; ++i) {
      if (actual[i] == expected[i] || is_right<F>(recipe, i, actual[i])) continue;
      if (mismatch.wrong++ == 0) mismatch = {1, piece.offset + done + i, expected[i], actual[i]};
    }
  }
}

template <RedOp Op, class T>
DIAG_SHARED T combine(T a, T b) {
  if (Op == RedOp::kProd) return a * b;
  if (Op == RedOp::kMax) return std::max(a, b);
  if (Op == RedOp::kMin) return std::min(a, b);
  return a + b;
}

template <class F, RedOp Op, class Bits = typename F::Bits>
void reduce_with(Bits* out, const Bits* a, const Bits* b, uint64_t count, bool is_signed) {
  // With the sign bit flipped, signed numbers compare as unsigned ones.
  const Bits flip = is_signed && (Op == RedOp::kMax || Op == RedOp::kMin) ? F::kSign : 0;
  // `out` is an input or apart from both. A run-time overlap check would fail for the first.
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (uint64_t i = 0; i < count; ++i) {
    if constexpr (F::kFloating) {
      out[i] = encode<F>(combine<Op>(decode<F>(a[i]), decode<F>(b[i])));
    } else {
      out[i] = combine<Op, Bits>(a[i] ^ flip, b[i] ^ flip) ^ flip;
    }
  }
}

}  // namespace

void fill_on_host(void* data, uint64_t count, const Pattern& pattern) {
  with_format(pattern.type, [&]<class F>(F) {
    for (const Piece& piece : pieces_of(pattern, count)) {
      generate<F>(piece.recipe, static_cast<typename F::Bits*>(data) + piece.offset, piece.count);
    }
  });
}

Mismatch verify_on_host(const void* data, uint64_t count, const Pattern& pattern) {
  Mismatch mismatch;
  with_format(pattern.type, [&]<class F>(F) {
    for (const Piece& piece : pieces_of(pattern, count)) {
      verify_piece<F>(piece, static_cast<const typename F::Bits*>(data), mismatch);
    }
  });
  return mismatch;
}

void reduce_on_host(DataType type, RedOp op, void* out, const void* a, const void* b,
                    uint64_t count) {
  with_format(type, [&]<class F>(F) {
    using Bits = typename F::Bits;
    auto* reduce = op == RedOp::kProd  ? reduce_with<F, RedOp::kProd>
                   : op == RedOp::kMax ? reduce_with<F, RedOp::kMax>
                   : op == RedOp::kMin ? reduce_with<F, RedOp::kMin>
                                       : reduce_with<F, RedOp::kSum>;
    reduce(static_cast<Bits*>(out), static_cast<const Bits*>(a), static_cast<const Bits*>(b), count,
           is_signed_integer(type));
  });
}

void finish_average(DataType type, void* data, uint64_t count, int ranks) {
  with_format(type, [&]<class F>(F) {
    auto* sums = static_cast<typename F::Bits*>(data);
    for (uint64_t i = 0; i < count; ++i) {
      if constexpr (F::kFloating) {
        sums[i] = encode<F>(decode<F>(sums[i]) / ranks);
      } else {
        sums[i] = divide_integer<F>(sums[i], ranks, is_signed_integer(type));
      }
    }
  });
}

std::string format_element(DataType type, uint64_t bits) {
  return with_format(type, [&]<class F>(F) -> std::string {
    const auto element = static_cast<typename F::Bits>(bits);
    if constexpr (F::kFloating) {
      const uint64_t size = element & (F::kSign - 1);
      const uint64_t infinity = uint64_t{2 * F::kBias + 1} << F::kMantissa;
      if (type == DataType::kFloat8E4M3) {  // which has no infinity, and one NaN
        if (size == F::kSign - 1) return "nan";
      } else if (size >= infinity) {
        return size > infinity ? "nan" : element == size ? "inf" : "-inf";
      }
      return fmt::format("{}", decode<F>(element));
    } else {
      if (!is_signed_integer(type)) return std::to_string(element);
      return std::to_string(static_cast<std::make_signed_t<typename F::Bits>>(element));
    }
  });
}

}  // namespace diag
