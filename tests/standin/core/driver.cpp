#include "standin/core/driver.hpp"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "standin/core/config.hpp"

namespace standin {
namespace {

std::atomic<bool> initialised = false;
thread_local int thread_device = -1;

struct ErrorWords {
  int code;
  const char* name;
  const char* text;
};

const ErrorWords& words_for(int code) {
  static constexpr ErrorWords kNone{};
  static constexpr auto kWords = std::to_array<ErrorWords>({
      {1, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
      {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
      {100, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
      {200, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
      {201, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
      {214, "CUDA_ERROR_ECC_UNCORRECTABLE", "uncorrectable ECC error encountered"},
      {220, "CUDA_ERROR_NVLINK_UNCORRECTABLE",
       "uncorrectable NVLink error detected during the execution"},
      {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
       "the provided PTX was compiled with an unsupported toolchain."},
      {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
      {719, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
      {800, "CUDA_ERROR_NOT_PERMITTED", "operation not permitted"},
      {801, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
      {802, "CUDA_ERROR_SYSTEM_NOT_READY", "system not yet initialized"},
      {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
       "system has unsupported display driver / cuda driver combination"},
      {999, "CUDA_ERROR_UNKNOWN", "unknown error"},
  });
  for (const ErrorWords& words : kWords) {
    if (words.code == code) return words;
  }
  return kNone;
}

}  // namespace

int init_driver(bool is_cuda) {
  if (gpu_count() == 0 || (is_cuda && setting("STANDIN_VENDOR") == "amd")) return kNoDevice;
  if (const auto fault = fault_of("driver_error")) return int(fault->number("code", 999));
  initialised = true;
  return kOk;
}

int device_count(int* count) {
  if (!initialised) return kNotInitialized;
  *count = gpu_count();
  return kOk;
}

int check_device(int device) {
  if (!initialised) return kNotInitialized;
  return device >= 0 && device < gpu_count() ? kOk : kInvalidDevice;
}

int device_name(char* text, int room, int device) {
  snprintf(text, room, "%s", setting("STANDIN_MODEL", "Stand-in GPU").c_str());
  return check_device(device);
}

int device_pci(char* text, int room, int device) {
  snprintf(text, room, "0000:%02X:00.0", 0x10 + device);  // CUDA writes capitals
  return check_device(device);
}

int device_uuid(char* bytes, int device, bool as_digits) {
  const uint64_t node = std::hash<std::string>()(node_name());
  std::array<char, 17> uuid{};
  if (as_digits) {
    snprintf(uuid.data(), uuid.size(), "%016lx", node + device);
  } else {
    memcpy(uuid.data(), &node, sizeof node);
    uuid[15] = static_cast<char>(device);
  }
  memcpy(bytes, uuid.data(), 16);
  return check_device(device);
}

int architecture() { return static_cast<int>(number_setting("STANDIN_SM", 90)); }

int driver_version() { return fault_of("old_driver") ? 11080 : 13000; }

int set_device(int device) {
  if (const int code = check_device(device)) return code;
  thread_device = device;
  return kOk;
}

int current_device() { return thread_device; }
const char* error_name(int code) { return words_for(code).name; }
const char* error_text(int code) { return words_for(code).text; }

}  // namespace standin
