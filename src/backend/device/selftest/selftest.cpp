// Tests the fill and verify kernels on the first GPU, for scripts/gpu-check.
//
//   gpu-selftest kernels       sets them against the host, for every type and operation
//   gpu-selftest speed [MIB]   sets verification against a copy of the same buffer
#include <fmt/format.h>

#include <functional>

#include "backend/device/device_data.hpp"
#include "backend/device/kernels/threads.hpp"
#include "base/clock.hpp"
#include "base/stats.hpp"
#include "base/text.hpp"
#include "collective/host_data.hpp"

namespace diag::backend {
namespace {

char* allocate_on(Device& device, uint64_t bytes) {
  void* data = nullptr;
  device.call(device.runtime.allocate, &data, bytes);
  return static_cast<char*>(data);
}

// The first thing that goes wrong. The run ends where its allocation does, for compute-sanitizer.
std::optional<std::string> try_pattern(Device& device, DeviceData& kernels, char* end,
                                       uint64_t count, Pattern pattern) {
  const uint64_t width = element_bytes(pattern.type);
  char* data = end - count * width;
  std::vector<char> expected(count * width);
  std::vector<char> actual(count * width);
  fill_on_host(expected.data(), count, pattern);
  kernels.fill(data, count, pattern);
  device.download(actual.data(), data, actual.size());
  if (actual != expected) return "the fill kernel and the host differ";
  if (kernels.verify_by_kernel(data, count, pattern).wrong != 0) return "right data was refused";

  // In the unaligned tail, the body and the unaligned head, in turn.
  uint64_t planted = 0;
  for (const uint64_t index : {count - 1, count / 2, uint64_t{0}}) {
    actual[(index + 1) * width - 1] ^= 0x10;
    device.upload(data, actual.data(), actual.size());
    const KernelTally tally = kernels.verify_by_kernel(data, count, pattern);
    if (tally.wrong != ++planted || tally.first != index) return "a wrong element was missed";
  }
  pattern.inverted = true;
  kernels.fill(data, count, pattern);
  pattern.inverted = false;
  if (kernels.verify_by_kernel(data, count, pattern).wrong != count) return "a miscount";
  return std::nullopt;
}

bool test_kernels(Device& device, DeviceData& kernels) {
  constexpr uint64_t kCount = 1501;
  int cases = 0;
  int failures = 0;
  for (const DataType type : all_values<DataType>()) {
    const uint64_t bytes = (kCount + 2) * element_bytes(type);
    char* buffer = allocate_on(device, bytes);
    for (const RedOp op : all_values<RedOp>()) {
      for (const auto& [ranks, rank] :
           {std::pair{8, 3}, {8, kReducedOverRanks}, {300, 299}, {72, kReducedOverRanks}}) {
        // Half of the cases cross position 2^32.
        const Pattern pattern{type, op, ranks, rank, 5, ranks == 8 ? 0 : (uint64_t{1} << 32) - 700};
        ++cases;
        if (const auto fault = try_pattern(device, kernels, buffer + bytes, kCount, pattern)) {
          ++failures;
          fmt::print("{} {}, rank {} of {}: {}\n", name_of(type), name_of(op), rank, ranks, *fault);
        }
      }
    }
    device.call(device.runtime.free, buffer);
  }
  fmt::print("{} of {} cases agree with the host\n", cases - failures, cases);
  return failures == 0;
}

double median_time_s(const std::function<void()>& work) {
  work();
  std::vector<double> times_s(9);
  for (double& time_s : times_s) {
    const double start_s = now_s();
    work();
    time_s = now_s() - start_s;
  }
  return median(times_s);
}

// Copy bandwidth counts the bytes read and the bytes written, as NVIDIA's bandwidthTest does.
bool test_speed(Device& device, DeviceData& kernels, uint64_t bytes) {
  char* data = allocate_on(device, bytes);
  char* copy = allocate_on(device, bytes);
  const double copy_rate =
      2.0 * bytes / median_time_s([&] {
        device.call(device.runtime.copy_on_device, copy, data, bytes, device.stream);
        device.synchronize();
      });
  const auto share_of_copy = [&](DataType type, RedOp op) {
    const Pattern pattern{type, op, 8, op == RedOp::kNone ? 0 : kReducedOverRanks};
    const uint64_t count = bytes / element_bytes(type);
    kernels.fill(data, count, pattern);
    const double rate = bytes / median_time_s([&] {
                          if (kernels.verify(data, count, pattern).wrong > 0)
                            throw std::runtime_error("wrong data");
                        });
    fmt::print("{:8} {:4} {:8.1f} GB/s, {:.2f} of copy\n", name_of(type), name_of(op), rate / 1e9,
               rate / copy_rate);
    return rate / copy_rate;
  };
  for (const DataType type : {DataType::kInt8, DataType::kBfloat16, DataType::kDouble}) {
    share_of_copy(type, RedOp::kSum);
  }
  const double reduced = share_of_copy(DataType::kFloat, RedOp::kSum);
  const double slower = std::min(reduced, share_of_copy(DataType::kFloat, RedOp::kNone));
  fmt::print("float is verified at {:.2f} of the copy bandwidth of {:.1f} GB/s over {}\n", slower,
             copy_rate / 1e9, format_bytes(bytes));
  return slower >= 0.5;
}

int run_selftest(const std::vector<std::string>& arguments) {
  const bool speed = !arguments.empty() && arguments.size() <= 2 && arguments[0] == "speed";
  const auto mib = parse_number<uint32_t>(arguments.size() == 2 ? arguments[1] : "2048");
  if (!(speed || arguments == std::vector<std::string>{"kernels"}) || mib.value_or(0) == 0) {
    fmt::print(stderr, "usage: gpu-selftest kernels | speed [MIB]\n");
    return kExitBadInput;
  }
  DeviceInfo info;
  Device device(Runtime::cuda(), 0, info);
  DeviceData kernels(device);
  if (kernels.host_reason()) throw std::runtime_error(*kernels.host_reason());
  const uint64_t bytes = std::min(uint64_t{*mib} << 20, *info.free_memory_bytes / 4);
  const bool passed = speed ? test_speed(device, kernels, bytes) : test_kernels(device, kernels);
  return passed ? kExitPass : kExitFail;
}

}  // namespace
}  // namespace diag::backend

int main(int argc, char** argv) try {
  return diag::backend::run_selftest({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu-selftest: {}\n", error.what());
  return diag::kExitFail;
}
