#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

// Memory that other processes reach through /proc/PID/fd. It has no name, so it goes with the last
// process that holds it, however that ends, and network namespaces make no difference.
namespace standin {

struct SharedName {
  int pid = 0;
  int fd = -1;
  uint64_t inode = 0;  // tells this memory from a later use of the descriptor
};

class SharedMemory {
 public:
  explicit SharedMemory(uint64_t size_bytes);
  // `data` is null if the owner has gone.
  explicit SharedMemory(const SharedName& theirs);
  SharedMemory(const SharedMemory&) = delete;
  ~SharedMemory();

  SharedName name;
  char* data = nullptr;
  uint64_t bytes = 0;

 private:
  void map();
  int fd_;
};

// Device addresses are reserved but inaccessible, so host code that follows one crashes.
struct Allocation {
  Allocation(uint64_t bytes, int gpu);
  ~Allocation();
  SharedMemory memory;
  char* address;
  int device;
  std::atomic<int> registrations = 0;
};

// A checked range of device memory. Holding it keeps the memory alive.
struct Range {
  std::shared_ptr<Allocation> allocation;
  uint64_t offset = 0;
  explicit operator bool() const { return allocation != nullptr; }
  char* data() const { return allocation->memory.data + offset; }
};

// Empty unless all of it lies in one allocation.
Range find_range(const void* address, uint64_t bytes);

}  // namespace standin
