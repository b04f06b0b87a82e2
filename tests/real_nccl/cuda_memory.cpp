// CUDA's calls for memory: the runtime's allocator, IPC, and the driver's mappings and multicast.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "real_nccl/device_memory.hpp"
#include "real_nccl/fakes.hpp"
#include "standin/core/config.hpp"

namespace fake {

std::atomic<int> window_error = 0;

namespace {

struct PointerAttributes {
  int type;  // 2 for device memory, as in the driver, and 0 for what CUDA does not know
  int device;
  void* on_device;
  void* on_host;
};

// Passed by value, which only its size decides.
struct IpcHandle {
  ExportedName name;
  char rest[CU_IPC_HANDLE_SIZE - sizeof name];
};

int give_physical(Physical** out, Physical* physical, int failure) {
  *out = physical;
  return physical != nullptr ? CUDA_SUCCESS : failure;
}

// Punching a hole keeps NCCL's large zeroed buffers free of cost.
int set_memory(char* data, int value, size_t bytes) {
  const size_t page_bytes = getpagesize();
  size_t hole_bytes = bytes / page_bytes * page_bytes;
  if (value != 0 || find_mapping(data).start == nullptr ||
      madvise(data, hole_bytes, MADV_REMOVE) != 0) {
    hole_bytes = 0;
  }
  memset(data + hole_bytes, value, bytes - hole_bytes);
  return CUDA_SUCCESS;
}

int describe_pointer(PointerAttributes* out, void* data) {
  const int type = find_mapping(data).start != nullptr ? CU_MEMORYTYPE_DEVICE : 0;
  return give(out, PointerAttributes{type, this_gpu(), data, nullptr});
}

int read_pointer_attribute(int* value, int attribute, void* data) {
  if (find_mapping(data).start == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return give(value, CU_MEMORYTYPE_DEVICE);
  return give(value, attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? this_gpu() : 0);
}

int find_address_range(char** start, size_t* bytes, void* data) {
  const Mapping mapping = find_mapping(data);
  if (start != nullptr) *start = mapping.start;
  if (bytes != nullptr) *bytes = mapping.bytes;
  return mapping.start != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int export_for_ipc(IpcHandle* handle, void* data) {
  const Physical* physical = find_mapping(data).physical;
  if (physical == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return give(&handle->name, ExportedName{getpid(), physical->fd});
}

int create_allocation(Physical** out, size_t bytes, const CUmemAllocationProp* properties) {
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0 && !has_fabric_memory()) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  if (const int code = give_physical(out, create_physical(bytes), CUDA_ERROR_OUT_OF_MEMORY)) {
    return code;
  }
  return give(&(*out)->properties, *properties);
}

int create_multicast(Physical** out, const CUmulticastObjectProp* properties) {
  if (standin::fault_of("nvls_fails", {.gpu = this_gpu()})) return CUDA_ERROR_INVALID_VALUE;
  return give_physical(out, create_physical(properties->size), CUDA_ERROR_OUT_OF_MEMORY);
}

int retain_allocation(Physical** out, void* data) {
  if (window_error != 0) return window_error;
  Physical* physical = find_mapping(data).physical;
  if (physical != nullptr) ++physical->users;
  return give_physical(out, physical, CUDA_ERROR_INVALID_VALUE);
}

int export_allocation(void* handle, Physical* physical, int type) {
  if (type != CU_MEM_HANDLE_TYPE_FABRIC) return give(static_cast<int*>(handle), dup(physical->fd));
  return give(static_cast<ExportedName*>(handle), ExportedName{getpid(), physical->fd});
}

// A descriptor comes in place of the pointer.
int import_allocation(Physical** out, void* handle, int type) {
  Physical* physical = type == CU_MEM_HANDLE_TYPE_FABRIC
                           ? import_physical(*static_cast<ExportedName*>(handle))
                           : adopt_physical(dup(reinterpret_cast<intptr_t>(handle)));
  return give_physical(out, physical, CUDA_ERROR_INVALID_VALUE);
}

}  // namespace

Fakes cuda_memory_fakes() {
  return {
      {{"cudaHostRegister", "cudaHostUnregister", "cuMemSetAccess", "cuMulticastAddDevice",
        "cuMulticastBindAddr", "cuMulticastBindMem", "cuMulticastUnbind", "cuPointerSetAttribute"},
       [] { return 0; }},
      {{"cudaMemGetInfo"},
       [](size_t* unused, size_t* all) {
         return give(unused, kMemoryBytes) + give(all, kMemoryBytes);
       }},
      {{"cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync"}, allocate_on_device},
      {{"cudaFree", "cudaFreeAsync", "cudaIpcCloseMemHandle"}, free_on_device},
      {{"cudaHostAlloc", "cudaMallocHost"},
       [](void** out, size_t bytes) { return posix_memalign(out, getpagesize(), bytes); }},
      {{"cudaFreeHost"},
       [](void* data) {
         free(data);
         return 0;
       }},
      {{"cudaHostGetDevicePointer"}, [](void** out, void* data) { return give(out, data); }},
      {{"cudaMemset", "cudaMemsetAsync"}, set_memory},
      {{"cudaMemcpy", "cudaMemcpyAsync"},
       [](void* to, const void* from, size_t bytes) {
         memmove(to, from, bytes);
         return 0;
       }},
      {{"cudaPointerGetAttributes"}, describe_pointer},
      {{"cuPointerGetAttribute"}, read_pointer_attribute},
      {{"cudaIpcGetMemHandle"}, export_for_ipc},
      {{"cudaIpcOpenMemHandle"},
       [](void** out, IpcHandle handle) {
         return place_physical(out, import_physical(handle.name));
       }},

      {{"cuMemGetAllocationGranularity", "cuMulticastGetGranularity"},
       [](size_t* bytes) { return give(bytes, kGranuleBytes); }},
      {{"cuMemCreate"}, create_allocation},
      {{"cuMulticastCreate"}, create_multicast},
      {{"cuMemRelease"}, release_physical},
      {{"cuMemAddressReserve"},
       [](char** out, size_t bytes) {
         *out = reserve_addresses(bytes);
         return *out != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
       }},
      {{"cuMemAddressFree"}, [](void* at, size_t bytes) { return -munmap(at, bytes); }},
      {{"cuMemMap"}, map_physical},
      {{"cuMemUnmap"}, unmap_physical},
      {{"cuMemExportToShareableHandle"}, export_allocation},
      {{"cuMemImportFromShareableHandle"}, import_allocation},
      {{"cuMemGetAllocationPropertiesFromHandle"},
       [](CUmemAllocationProp* out, Physical* physical) {
         return give(out, physical->properties);
       }},
      {{"cuMemRetainAllocationHandle"}, retain_allocation},
      {{"cuMemGetAddressRange"}, find_address_range},
  };
}

}  // namespace fake
