#include "backend/gpu/kernels/threads.hpp"

extern "C" __global__ void fill(const diag::KernelWork work) {
  diag::fill_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

// Five blocks to a multiprocessor keep enough loads in flight, and cost no spilled register.
extern "C" __global__ void __launch_bounds__(diag::kBlockThreads, 5)
    verify(const diag::KernelWork work) {
  const diag::KernelTally tally =
      diag::verify_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
  if (tally.wrong == 0) return;
  atomicAdd(&work.tally->wrong, tally.wrong);
  atomicMin(&work.tally->first, tally.first);
}
