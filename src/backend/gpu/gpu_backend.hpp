#pragma once

#include "backend/backend.hpp"

namespace diag {

struct GpuSurvey {
  // kNccl or kRccl if this machine has a GPU, usable or not, and otherwise kCpu.
  BackendKind backend = BackendKind::kCpu;
  int usable = 0;     // GPUs that the driver offers this process
  std::string error;  // the driver's own words, where a GPU is present and none is usable
};

// Looks at the drivers and, where they offer nothing, at the PCI devices under `sysfs_root`.
GpuSurvey survey_gpus(const std::string& sysfs_root = "/");

struct GpuOptions {
  BackendKind backend = BackendKind::kNccl;
  std::string library;  // empty: the loader's search for libnccl.so.2 or librccl.so.1
  // Picks the GPU. A process that sees just one, as srun may arrange, takes that one.
  int local_rank = 0;
};

// Throws BackendError. `info` is filled in as far as it got, so that a machine with no driver
// still reports which NCCL it holds.
std::unique_ptr<Backend> open_gpu_backend(const GpuOptions& options, DeviceInfo& info);

}  // namespace diag
