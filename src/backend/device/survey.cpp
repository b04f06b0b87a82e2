#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "backend/device/runtime.hpp"
#include "backend/device/survey.hpp"
#include "base/text.hpp"

namespace diag::backend {
namespace {

struct DriverAnswer {
  bool installed = false;
  GpuCount count;

  // Whether it failed in a way that only a machine with a GPU does.
  bool implies_gpu() const {
    constexpr int kStubLibrary = 34;
    constexpr int kNoDevice = 100;
    constexpr int kInvalidDevice = 101;  // what hipInit says where there is none
    return count.code != kGpuSuccess && count.code != kStubLibrary && count.code != kNoDevice &&
           count.code != kInvalidDevice;
  }
};

DriverAnswer ask_driver(BackendKind backend) try {
  return {true, count_gpus(backend == BackendKind::kNccl ? Runtime::cuda() : Runtime::hip())};
} catch (const LibraryError& error) {
  return {false, {.error = error.what()}};
}

unsigned read_pci_number(const std::filesystem::path& file) {
  unsigned number = 0;
  std::ifstream(file) >> std::hex >> number;
  return number;
}

// BMCs' display adapters come from other vendors, but for two old ones of ATI's.
bool is_gpu_of(BackendKind backend, const std::filesystem::path& device, bool driver_installed) {
  constexpr unsigned kNvidia = 0x10de;
  constexpr unsigned kAmd = 0x1002;
  constexpr unsigned kVga = 0x0300;
  constexpr unsigned k3d = 0x0302;
  constexpr unsigned kOtherDisplay = 0x0380;
  constexpr unsigned kAccelerator = 0x1200;
  constexpr unsigned kEs1000 = 0x515e;
  constexpr unsigned kRageXl = 0x4752;

  const unsigned vendor = read_pci_number(device / "vendor");
  if (vendor != (backend == BackendKind::kNccl ? kNvidia : kAmd)) return false;
  const unsigned kind = read_pci_number(device / "class") >> 8;
  if (kind == k3d || kind == kOtherDisplay || kind == kAccelerator) return true;
  if (kind != kVga) return false;
  // Without ROCm, AMD graphics are there to drive a screen.
  const unsigned model = read_pci_number(device / "device");
  return vendor == kNvidia || (driver_installed && model != kEs1000 && model != kRageXl);
}

std::vector<std::string> gpus_on_pci(BackendKind backend, const std::filesystem::path& root,
                                     bool driver_installed) {
  std::set<std::string> addresses;
  std::error_code unreadable;
  for (const auto& device :
       std::filesystem::directory_iterator(root / "sys/bus/pci/devices", unreadable)) {
    if (is_gpu_of(backend, device, driver_installed)) addresses.insert(device.path().filename());
  }
  return {addresses.begin(), addresses.end()};
}

}  // namespace

GpuSurvey survey_gpus(const std::string& sysfs_root) {
  // NVIDIA's failure settles it: a processor's own AMD graphics must not stand in for its GPUs.
  for (const BackendKind backend : {BackendKind::kNccl, BackendKind::kRccl}) {
    const DriverAnswer driver = ask_driver(backend);
    if (driver.count.usable > 0) return {backend, driver.count.usable};
    const std::vector<std::string> on_pci = gpus_on_pci(backend, sysfs_root, driver.installed);
    if (!on_pci.empty()) {
      return {backend, 0,
              fmt::format("{}, although PCI shows {} at {}", driver.count.error,
                          on_pci.size() == 1 ? "a GPU" : "GPUs", join_some(on_pci))};
    }
    if (driver.implies_gpu()) return {backend, 0, driver.count.error};
  }
  return {};
}

}  // namespace diag::backend
