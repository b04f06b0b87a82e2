#pragma once

#include <cstdint>
#include <cstring>

#include "collective/types.hpp"

// NCCL's data types as bit layouts. Kernels include this file, so it uses no library.
#ifdef __CUDACC__
#define DIAG_SHARED __device__ __forceinline__
#else
#define DIAG_SHARED inline __attribute__((always_inline))
#endif

namespace diag {

// An integer, of either signedness, has no mantissa.
template <class Storage, int MantissaBits = 0>
struct Format {
  using Bits = Storage;
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr int kMantissa = MantissaBits;
  static constexpr bool kFloating = MantissaBits > 0;
  static constexpr int kBias = kFloating ? (1 << (kWidth - kMantissa - 2)) - 1 : 0;
  static constexpr Bits kSign = Bits{1} << (kWidth - 1);
};

template <class Visitor>
DIAG_SHARED auto with_format(DataType type, Visitor visit) {
  switch (type) {
    case DataType::kInt8:
    case DataType::kUint8:
      return visit(Format<uint8_t>{});
    case DataType::kInt32:
    case DataType::kUint32:
      return visit(Format<uint32_t>{});
    case DataType::kInt64:
    case DataType::kUint64:
      return visit(Format<uint64_t>{});
    case DataType::kHalf:
      return visit(Format<uint16_t, 10>{});
    case DataType::kDouble:
      return visit(Format<uint64_t, 52>{});
    case DataType::kBfloat16:
      return visit(Format<uint16_t, 7>{});
    case DataType::kFloat8E4M3:
      return visit(Format<uint8_t, 3>{});
    case DataType::kFloat8E5M2:
      return visit(Format<uint8_t, 2>{});
    default:
      return visit(Format<uint32_t, 23>{});
  }
}

DIAG_SHARED bool is_signed_integer(DataType type) {
  return type == DataType::kInt8 || type == DataType::kInt32 || type == DataType::kInt64;
}

template <class To, class From>
DIAG_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// The C++ type in which a floating format's arithmetic is done.
template <class F>
DIAG_SHARED auto as_real(double value) {
  if constexpr (F::kWidth == 64) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}
template <class F>
using Real = decltype(as_real<F>(0));

// Rounds to the nearest, ties to even. What is too large for a narrow format becomes NaN.
template <class F>
DIAG_SHARED typename F::Bits encode(Real<F> value) {
  if constexpr (F::kWidth >= 32) {
    return same_bits<typename F::Bits>(value);
  } else {
    constexpr uint32_t kDropped = 23 - F::kMantissa;
    constexpr uint32_t kRebias = (127 - F::kBias) << 23;
    const auto bits = same_bits<uint32_t>(value);
    const uint32_t size = bits & 0x7fffffff;
    uint32_t narrow =
        (size - kRebias + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
    if (size < kRebias + (1U << 23)) {
      // Subnormal. Adding a float whose last place is the format's makes the hardware round.
      constexpr uint32_t kAnchor = kRebias + ((kDropped + 1) << 23);
      narrow = same_bits<uint32_t>(same_bits<float>(size) + same_bits<float>(kAnchor)) - kAnchor;
    }
    return (narrow < F::kSign ? narrow : F::kSign - 1) | (bits >> 31 ? F::kSign : 0);
  }
}

// The infinities and NaNs of half and fp8 read as the next larger numbers.
template <class F>
DIAG_SHARED Real<F> decode(typename F::Bits bits) {
  if constexpr (F::kWidth >= 32) {
    return same_bits<Real<F>>(bits);
  } else {
    const uint32_t size = bits & (F::kSign - 1);
    const uint32_t sign = bits & F::kSign ? 1U << 31 : 0;
    return same_bits<float>(sign | size << (23 - F::kMantissa)) *
           same_bits<float>(uint32_t{254 - F::kBias} << 23);
  }
}

// Quicker than encode(), for a positive whole number that the format holds exactly.
template <class F>
DIAG_SHARED typename F::Bits encode_whole(uint32_t whole) {
  const auto value = static_cast<Real<F>>(static_cast<int32_t>(whole));
  if constexpr (F::kWidth >= 32) {
    return encode<F>(value);
  } else {
    return (same_bits<uint32_t>(value) >> (23 - F::kMantissa)) - ((127 - F::kBias) << F::kMantissa);
  }
}

// NCCL's integer average: the sum wraps, and the quotient is rounded towards zero.
template <class F>
DIAG_SHARED typename F::Bits divide_integer(typename F::Bits sum, uint32_t ranks, bool is_signed) {
  using Bits = typename F::Bits;
  const bool negative = is_signed && (sum & F::kSign);
  const Bits quotient = static_cast<Bits>(negative ? -sum : sum) / ranks;
  return negative ? -quotient : quotient;
}

}  // namespace diag
