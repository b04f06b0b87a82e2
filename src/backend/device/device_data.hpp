#pragma once

#include "backend/device/device.hpp"

namespace diag::backend {

struct KernelTally;

// Test data in a GPU's memory: by kernels where they load, and otherwise through the host.
class DeviceData {
 public:
  explicit DeviceData(Device& device);
  // Why the kernels are not used.
  const std::optional<std::string>& host_reason() const { return host_reason_; }

  void fill(void* data, uint64_t count, const Pattern& pattern);
  Mismatch verify(const void* data, uint64_t count, const Pattern& pattern);

  // The parts of verify(), which the self-test sets against each other.
  KernelTally verify_by_kernel(const void* data, uint64_t count, const Pattern& pattern);
  Mismatch verify_through_host(const void* data, uint64_t count, const Pattern& pattern);

 private:
  std::optional<std::string> load_kernels();
  int load_image(const void* image);
  void launch(void* kernel, void* data, uint64_t count, const Pattern& pattern);
  void fill_through_host(void* data, uint64_t count, const Pattern& pattern);

  Device& device_;
  void* fill_kernel_ = nullptr;
  void* verify_kernel_ = nullptr;
  void* tally_ = nullptr;
  std::optional<std::string> host_reason_;
};

}  // namespace diag::backend
