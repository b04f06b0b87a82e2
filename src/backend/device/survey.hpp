#pragma once

#include "backend/backend.hpp"

namespace diag::backend {

struct GpuSurvey {
  // kNccl or kRccl if this machine has a GPU, usable or not, and otherwise kCpu.
  BackendKind backend = BackendKind::kCpu;
  int usable = 0;     // GPUs that the driver offers this process
  std::string error;  // the driver's own words, where a GPU is present and none is usable
};

// Looks at the drivers and, where they offer nothing, at the PCI devices under `sysfs_root`.
GpuSurvey survey_gpus(const std::string& sysfs_root = "/");

}  // namespace diag::backend
