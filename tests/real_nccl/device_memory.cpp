#include "real_nccl/device_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

#include "standin/core/config.hpp"
#include "standin/core/driver.hpp"

namespace fake {
namespace {

constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::mutex mappings_mutex;
auto& mappings = *new std::map<const char*, Mapping>;

}  // namespace

int this_gpu() { return std::max(standin::current_device(), 0); }
bool has_fabric_memory() { return standin::setting("STANDIN_MNNVL") == "1"; }

Physical* adopt_physical(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return nullptr;
  return new Physical{fd,
                      static_cast<size_t>(status.st_size),
                      {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, this_gpu()}}};
}

Physical* create_physical(size_t bytes) {
  const int fd = memfd_create("fake-gpu", MFD_CLOEXEC);
  return ftruncate(fd, bytes) == 0 ? adopt_physical(fd) : nullptr;
}

Physical* import_physical(const ExportedName& name) {
  const std::string path = "/proc/" + std::to_string(name.pid) + "/fd/" + std::to_string(name.fd);
  return adopt_physical(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

int release_physical(Physical* physical) {
  if (--physical->users > 0) return CUDA_SUCCESS;
  close(physical->fd);
  delete physical;
  return CUDA_SUCCESS;
}

char* reserve_addresses(size_t bytes) {
  void* room = mmap(nullptr, bytes + kGranuleBytes, PROT_NONE, kUnbacked, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  const size_t skipped = -reinterpret_cast<uintptr_t>(room) % kGranuleBytes;
  char* aligned = static_cast<char*>(room) + skipped;
  if (skipped > 0) munmap(room, skipped);
  munmap(aligned + bytes, kGranuleBytes - skipped);
  return aligned;
}

int map_physical(char* at, size_t bytes, size_t offset, Physical* physical) {
  if (mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, physical->fd, offset) != at) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  ++physical->users;
  const std::lock_guard lock(mappings_mutex);
  mappings[at] = {at, bytes, physical};
  return CUDA_SUCCESS;
}

int unmap_physical(char* at, size_t bytes) {
  const std::lock_guard lock(mappings_mutex);
  for (auto one = mappings.lower_bound(at); one != mappings.end() && one->first < at + bytes;) {
    release_physical(one->second.physical);
    one = mappings.erase(one);
  }
  const bool kept = mmap(at, bytes, PROT_NONE, kUnbacked | MAP_FIXED, -1, 0) == at;
  return kept ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

Mapping find_mapping(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  const std::lock_guard lock(mappings_mutex);
  const auto after = mappings.upper_bound(byte);
  if (after == mappings.begin()) return {};
  const Mapping& mapping = std::prev(after)->second;
  return byte < mapping.start + mapping.bytes ? mapping : Mapping{};
}

int place_physical(void** data, Physical* physical) {
  if (physical == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  char* at = reserve_addresses(physical->bytes);
  const int code = map_physical(at, physical->bytes, 0, physical);
  release_physical(physical);
  *data = at;
  return code;
}

int allocate_on_device(void** data, size_t bytes) {
  return place_physical(data, create_physical((bytes / getpagesize() + 1) * getpagesize()));
}

int free_on_device(void* data) {
  if (data == nullptr) return CUDA_SUCCESS;
  const Mapping mapping = find_mapping(data);
  if (mapping.start != data) return CUDA_ERROR_INVALID_VALUE;
  unmap_physical(mapping.start, mapping.bytes);
  return munmap(mapping.start, mapping.bytes);
}

}  // namespace fake
