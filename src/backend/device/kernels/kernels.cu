#include "backend/device/kernels/threads.hpp"

using namespace diag::backend;

extern "C" __global__ void fill(const KernelWork work) {
  fill_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

// Five blocks to a multiprocessor keep enough loads in flight, and cost no spilled register.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 5) verify(const KernelWork work) {
  const KernelTally tally =
      verify_in_thread(work, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
  if (tally.wrong == 0) return;
  atomicAdd(&work.tally->wrong, tally.wrong);
  atomicMin(&work.tally->first, tally.first);
}
