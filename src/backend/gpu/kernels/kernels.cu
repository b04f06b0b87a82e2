#include "backend/gpu/kernels/threads.hpp"

extern "C" __global__ void fill(const diag::KernelWork work) {
  diag::fill_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

extern "C" __global__ void verify(const diag::KernelWork work) {
  const diag::Tally tally =
      diag::verify_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
  if (tally.wrong == 0) return;
  atomicAdd(&work.tally->wrong, tally.wrong);
  atomicMin(&work.tally->first, tally.first);
}
