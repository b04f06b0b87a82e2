// CUDA's devices, streams and kernels. The GPUs are the stand-in's, all work is done at once, and
// kernels do nothing.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "real_nccl/device_memory.hpp"
#include "real_nccl/fakes.hpp"
#include "standin/core/config.hpp"
#include "standin/core/driver.hpp"

namespace fake {
namespace {

// The beginnings of the runtime's structures, which are the same in CUDA 12 and 13.
struct DeviceProperties {
  std::array<char, 256> name;
  std::array<char, 16> uuid;
  std::array<char, 12> windows_id;
  size_t memory_bytes;
};
struct FunctionAttributes {
  std::array<size_t, 3> memory_bytes;
  int max_threads_per_block;
  std::array<int, 5> others;
};

// The runtime's attributes have the driver's numbers.
int attribute_value(int attribute, int device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return standin::architecture() / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return standin::architecture() % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 132;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return 227 << 10;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return 0x10 + device;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
      return has_fabric_memory() ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    default:
      return 0;
  }
}

int find_entry_point(const char* name, void** function, int* status) {
  *function = find_fake(name);
  if (*function == nullptr) {
    *function = reinterpret_cast<void*>(+[] { return int{standin::kNotSupported}; });
  }
  return status != nullptr ? give(status, 0) : 0;
}

const char* words_for(int code) {
  const char* text = code == 0 ? "no error" : standin::error_text(code);
  return text != nullptr ? text : "unknown error";
}

int make_handle(uintptr_t* handle) {
  static std::atomic<uintptr_t> next = 0x1000;
  return give(handle, next += 16);
}

int describe_device(DeviceProperties* properties, int device) {
  *properties = {.memory_bytes = kMemoryBytes};
  standin::device_name(properties->name.data(), properties->name.size(), device);
  return standin::device_uuid(properties->uuid.data(), device, false);
}

}  // namespace

Fakes cuda_device_fakes() {
  return {
      {{"cuInit",
        "cuCtxDestroy",
        "cuCtxSetCurrent",
        "cuLaunchKernel",
        "cuLaunchKernelEx",
        "cudaDeviceEnablePeerAccess",
        "cudaDeviceSetLimit",
        "cudaDeviceSynchronize",
        "cudaEventDestroy",
        "cudaEventQuery",
        "cudaEventRecord",
        "cudaEventSynchronize",
        "cudaFuncSetAttribute",
        "cudaGetLastError",
        "cudaPeekAtLastError",
        "cudaLaunchKernel",
        "cudaLaunchKernel_ptsz",
        "cudaLaunchKernelExC",
        "cudaMemPoolDestroy",
        "cudaMemPoolSetAttribute",
        "cudaStreamDestroy",
        "cudaStreamQuery",
        "cudaStreamSynchronize",
        "cudaStreamWaitEvent",
        "cudaThreadExchangeStreamCaptureMode"},
       [] { return 0; }},
      {{"cuCtxCreate", "cuCtxGetCurrent", "cudaEventCreate", "cudaEventCreateWithFlags",
        "cudaGetFuncBySymbol", "cudaMemPoolCreate", "cudaStreamCreateWithFlags",
        "cudaStreamCreateWithPriority"},
       make_handle},
      {{"cudaDriverGetVersion", "cuDriverGetVersion"},
       [](int* version) { return give(version, standin::driver_version()); }},
      {{"cudaRuntimeGetVersion"}, [](int* version) { return give(version, CUDA_VERSION); }},
      {{"cudaGetErrorString", "cudaGetErrorName"}, words_for},
      {{"cuGetErrorString", "cuGetErrorName"},
       [](int code, const char** text) { return give(text, words_for(code)); }},
      {{"cudaGetDriverEntryPoint"},
       [](const char* name, void** function, uint64_t, int* status) {
         return find_entry_point(name, function, status);
       }},
      {{"cudaGetDriverEntryPointByVersion", "cuGetProcAddress_v2"},
       [](const char* name, void** function, int, uint64_t, int* status) {
         return find_entry_point(name, function, status);
       }},
      {{"cuGetProcAddress"},
       [](const char* name, void** function) { return find_entry_point(name, function, nullptr); }},

      {{"cudaGetDevice", "cuCtxGetDevice"}, [](int* device) { return give(device, this_gpu()); }},
      {{"cudaSetDevice"}, standin::set_device},
      {{"cudaGetDeviceCount"}, standin::device_count},
      {{"cuDeviceGet"}, [](int* device, int ordinal) { return give(device, ordinal); }},
      {{"cudaDeviceGetAttribute", "cuDeviceGetAttribute"},
       [](int* value, int which, int device) {
         return give(value, attribute_value(which, device));
       }},
      {{"cudaDeviceCanAccessPeer"}, [](int* can) { return give(can, 1); }},
      {{"cudaDeviceGetStreamPriorityRange"},
       [](int* least, int* greatest) { return give(least, 0) + give(greatest, 0); }},
      {{"cudaDeviceGetPCIBusId"}, standin::device_pci},
      {{"cudaDeviceGetByPCIBusId"},
       [](int* device, const char* address) {
         return give(device, strtol(strchr(address, ':') + 1, nullptr, 16) - 0x10);
       }},
      {{"cuDeviceGetUuid"},
       [](char* uuid, int device) { return standin::device_uuid(uuid, device, false); }},
      {{"cudaGetDeviceProperties", "cudaGetDeviceProperties_v2"}, describe_device},
      {{"cudaFuncGetAttributes"},
       [](FunctionAttributes* out) {
         return give(out, FunctionAttributes{.max_threads_per_block = 1024});
       }},
      {{"cudaStreamIsCapturing", "cudaStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_v2",
        "cudaStreamGetCaptureInfo_v3"},
       [](void*, int* status) { return give(status, 0); }},
      {{"cudaLaunchHostFunc"},
       [](void*, void (*function)(void*), void* data) {
         function(data);
         return 0;
       }},
  };
}

}  // namespace fake
