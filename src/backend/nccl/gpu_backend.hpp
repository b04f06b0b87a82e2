#pragma once

#include "backend/device/survey.hpp"

namespace diag::backend {

struct GpuOptions {
  BackendKind backend = BackendKind::kNccl;
  std::string library;  // empty: the loader's search for libnccl.so.2 or librccl.so.1
  // Picks the GPU. A process that sees just one, as srun may arrange, takes that one.
  int local_rank = 0;
};

// Throws BackendError. `info` is filled in as far as it got, so that a machine with no driver
// still reports which NCCL it holds.
std::unique_ptr<Backend> open_gpu_backend(const GpuOptions& options, DeviceInfo& info);

}  // namespace diag::backend
