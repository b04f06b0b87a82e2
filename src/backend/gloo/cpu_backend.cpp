#include "backend/gloo/cpu_backend.hpp"

#include <gloo/config.h>
#include <gloo/transport/tcp/device.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "backend/gloo/gloo_communicator.hpp"
#include "base/text.hpp"
#include "collective/host_data.hpp"

namespace diag::backend {
namespace {

uint64_t available_memory_bytes() {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream meminfo("/proc/meminfo");
  for (std::string line; std::getline(meminfo, line);) {
    if (line.starts_with("MemAvailable:")) bytes = std::stoull(split(line).at(1)) * 1024;
  }
  for (const char* limit :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    uint64_t limit_bytes = 0;
    if (std::ifstream(limit) >> limit_bytes) bytes = std::min(bytes, limit_bytes);
  }
  return bytes;
}

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const std::string& nic) {
    gloo::transport::tcp::attr attributes;
    attributes.iface = nic;
    try {
      device_ = gloo::transport::tcp::CreateDevice(attributes);
    } catch (const std::exception&) {
      throw BackendError(ErrorKind::kSetup,
                         fmt::format("there is no network interface {} with an address", nic));
    }
    info_.backend = BackendKind::kCpu;
    info_.library_version =
        fmt::format("{}.{}.{}", GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR, GLOO_VERSION_PATCH);
    info_.free_memory_bytes = available_memory_bytes();
  }

  ~CpuBackend() override {
    for (const auto& [data, bytes] : allocations_) munmap(data, bytes);
  }

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Communicator> make_communicator(int rank, int ranks) override {
    return make_gloo_communicator(device_, rank, ranks);
  }

  void* allocate(uint64_t bytes) override {
    bytes = std::max<uint64_t>(bytes, 1);
    // Populated now, so that no timed operation pays for page faults.
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (data == MAP_FAILED) {
      throw BackendError(ErrorKind::kSetup, "out of memory for " + format_bytes(bytes));
    }
    allocations_[data] = bytes;
    return data;
  }

  void release(void* data) override {
    munmap(data, allocations_.at(data));
    allocations_.erase(data);
  }

  void fill(void* data, uint64_t count, const Pattern& pattern) override {
    fill_on_host(data, count, pattern);
  }

  Mismatch verify(const void* data, uint64_t count, const Pattern& pattern) override {
    return verify_on_host(data, count, pattern);
  }

 private:
  std::shared_ptr<gloo::transport::Device> device_;
  DeviceInfo info_;
  std::map<void*, uint64_t> allocations_;
};

}  // namespace

std::unique_ptr<Backend> open_cpu_backend(const std::string& nic) {
  return std::make_unique<CpuBackend>(nic);
}

}  // namespace diag::backend
