#pragma once

#include <atomic>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// A GPU machine as NCCL's host code sees it. See README.md.
namespace fake {

// One function under each of its names. It may leave out the arguments that it ignores.
struct Fake {
  template <class Function>
  Fake(std::vector<std::string_view> all_names, Function function)
      : names(std::move(all_names)), address(reinterpret_cast<void*>(+function)) {}
  std::vector<std::string_view> names;
  void* address;
};
using Fakes = std::vector<Fake>;

Fakes cuda_device_fakes();
Fakes cuda_memory_fakes();
Fakes verbs_fakes();
// What NCCL gets in place of the C library's functions.
Fakes import_fakes();
// Among those of CUDA and verbs. Null if there is none.
void* find_fake(std::string_view name);

// Loads a packaged libnccl.so.2 and binds it to the fakes. Returns dlopen's handle.
void* open_nccl(const char* path);

// The NICs on which this process has a connection.
std::set<std::string> connected_nics();
void count_connection(const std::string& nic, int change);

// While this is not 0, the driver refuses with it to map an allocation into a window.
extern std::atomic<int> window_error;

}  // namespace fake
