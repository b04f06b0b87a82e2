#pragma once

#include "collective/recipe.hpp"

// What one thread of each kernel does. It is plain C++, so tests run the same code with no GPU.
namespace diag::backend {

struct KernelTally {
  unsigned long long wrong = 0;
  unsigned long long first = ~0ULL;
};

// The one parameter of both kernels.
struct KernelWork {
  Recipe recipe;
  void* data;
  uint32_t count;
  uint64_t offset;     // of `data` in the whole run, in elements
  KernelTally* tally;  // in device memory
};

inline constexpr uint32_t kBlockThreads = 256;
inline constexpr uint32_t kVectorBytes = 16;

struct alignas(kVectorBytes) WideLoad {
  uint32_t words[kVectorBytes / 4];
};

DIAG_SHARED void fill_in_thread(const KernelWork& work, uint32_t thread, uint32_t threads) {
  with_format(work.recipe.type, [&]<class F>(F) {
    auto* data = static_cast<typename F::Bits*>(work.data);
    for (uint32_t i = thread; i < work.count; i += threads) {
      data[i] = element_at<F>(work.recipe, i, work.recipe.op, work.recipe.reduced);
    }
  });
}

// The fast path, at one wide load and no branch for each vector of a result.
template <class F, RedOp Op>
DIAG_SHARED bool is_exact(const Recipe& recipe, const typename F::Bits* data, uint32_t start) {
  constexpr uint32_t kLanes = kVectorBytes / sizeof *data;
  typename F::Bits lanes[kLanes];
#ifdef __CUDACC__
  const WideLoad loaded = *reinterpret_cast<const WideLoad*>(data + start);
  memcpy(lanes, &loaded, sizeof lanes);
#pragma unroll
#else
  memcpy(lanes, data + start, sizeof lanes);
#endif
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    lanes[lane] ^= element_at<F>(recipe, start + lane, Op, true);
  }
  typename F::Bits difference = 0;
  for (const auto lane : lanes) difference |= lane;
  return difference == 0;
}

template <class F>
DIAG_SHARED KernelTally verify_format(const KernelWork& work, uint32_t thread, uint32_t threads) {
  const auto* data = static_cast<const typename F::Bits*>(work.data);
  constexpr uint32_t kLanes = kVectorBytes / sizeof *data;
  const Recipe& recipe = work.recipe;
  KernelTally tally;
  const auto check = [&](uint32_t index) {
    if (is_right<F>(recipe, index, data[index])) return;
    ++tally.wrong;
    if (work.offset + index < tally.first) tally.first = work.offset + index;
  };

  // Elements [begin, end) lie in whole, aligned vectors.
  uint32_t begin = -reinterpret_cast<uintptr_t>(data) % kVectorBytes / sizeof *data;
  if (begin > work.count || !(recipe.reduced || recipe.op == RedOp::kNone)) begin = work.count;
  const uint32_t end = begin + (work.count - begin) / kLanes * kLanes;
  for (uint32_t i = thread; i < work.count - (end - begin); i += threads) {
    check(i < begin ? i : i + (end - begin));
  }

  const uint32_t stride = threads * kLanes;
  for (uint32_t start = begin + thread * kLanes;; start += stride) {
    with_op(recipe.op, [&]<RedOp Op>(OpConstant<Op>) {
      while (start < end && is_exact<F, Op>(recipe, data, start)) start += stride;
    });
    if (start >= end) return tally;
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (uint32_t lane = 0; lane < kLanes; ++lane) check(start + lane);
  }
}

DIAG_SHARED KernelTally verify_in_thread(const KernelWork& work, uint32_t thread,
                                         uint32_t threads) {
  return with_format(work.recipe.type,
                     [&]<class F>(F) { return verify_format<F>(work, thread, threads); });
}

}  // namespace diag::backend
