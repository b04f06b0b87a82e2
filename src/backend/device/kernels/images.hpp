#pragma once

#include <span>

namespace diag::backend {

struct KernelImage {
  int architecture;  // 90 is sm_90
  bool is_ptx;       // which the driver compiles for that architecture or any later one
  const unsigned char* bytes;
};

// kernels.cu as compile_kernels built it: machine code first, and PTX last.
std::span<const KernelImage> kernel_images();

}  // namespace diag::backend
