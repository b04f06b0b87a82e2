#pragma once

#include <cuda.h>

#include <atomic>

// NCCL's own GPU memory, apart from the stand-in's. It is shared memory that the host can touch,
// and pages cost nothing until they are written. Functions that return int give CUDA's status.
namespace fake {

inline constexpr size_t kMemoryBytes = size_t{16} << 30;
inline constexpr size_t kGranuleBytes = size_t{2} << 20;

// What a CUmemGenericAllocationHandle points to.
struct Physical {
  int fd;
  size_t bytes;
  CUmemAllocationProp properties{};
  std::atomic<int> users = 1;
};

// How another process finds it. It fits in CUDA's IPC and fabric handles.
struct ExportedName {
  int pid;
  int fd;
};

struct Mapping {
  char* start = nullptr;
  size_t bytes = 0;
  Physical* physical = nullptr;
};

// Null on failure.
Physical* create_physical(size_t bytes);
Physical* adopt_physical(int fd);
Physical* import_physical(const ExportedName& name);
int release_physical(Physical* physical);

char* reserve_addresses(size_t bytes);
int map_physical(char* at, size_t bytes, size_t offset, Physical* physical);
int unmap_physical(char* at, size_t bytes);
// Empty if it is not device memory.
Mapping find_mapping(const void* address);

// Maps the whole of it, and takes over the caller's reference.
int place_physical(void** data, Physical* physical);
int allocate_on_device(void** data, size_t bytes);
int free_on_device(void* data);

int this_gpu();
bool has_fabric_memory();

template <class T, class Value>
int give(T* out, Value value) {
  *out = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace fake
