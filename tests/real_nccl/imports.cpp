// NCCL's calls of the C library. Only its own are answered here, because
// nccl-diag loads the real libibverbs through Gloo.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "real_nccl/fakes.hpp"
#include "standin/core/config.hpp"

namespace fake {
namespace {

char faked_library;  // its address is the handle

void* open_library(const char* path, int flags) {
  const std::string_view name = path != nullptr ? path : "";
  for (const char* faked : {"libcuda.so", "libibverbs.so", "libmlx5.so"}) {
    if (name.starts_with(faked)) return &faked_library;
  }
  return dlopen(path, flags);
}

void* find_symbol(void* library, const char* name) {
  return library == &faked_library ? find_fake(name) : dlsym(library, name);
}

void* find_versioned_symbol(void* library, const char* name, const char* version) {
  return library == &faked_library ? find_fake(name) : dlvsym(library, name, version);
}

// NCCL opens a null path for an interface with no PCI device.
std::string staged(const char* path) {
  const std::string name = path != nullptr ? path : "";
  const bool of_machine = name.starts_with("/sys/") || name == "/etc/nccl.conf";
  return of_machine ? standin::setting("STANDIN_ROOT") + name : name;
}

// NCCL spins on its sockets, which leaves a few cores no time for the ranks that it waits for.
ssize_t rest_if_empty(int socket, ssize_t result) {
  if (result >= 0 || errno != EAGAIN) return result;
  pollfd waiting{socket, POLLIN, 0};
  const timespec patience{.tv_nsec = 500'000};
  ppoll(&waiting, 1, &patience, nullptr);
  errno = EAGAIN;
  return result;
}

}  // namespace

Fakes import_fakes() {
  return {
      {{"dlopen"}, open_library},
      {{"dlsym"}, find_symbol},
      {{"dlvsym"}, find_versioned_symbol},
      {{"dlclose"}, [](void* library) { return library == &faked_library ? 0 : dlclose(library); }},
      {{"realpath", "__realpath_chk"},
       [](const char* path, char* out) { return realpath(staged(path).c_str(), out); }},
      {{"access"}, [](const char* path, int mode) { return access(staged(path).c_str(), mode); }},
      {{"fopen"},
       [](const char* path, const char* mode) { return fopen(staged(path).c_str(), mode); }},
      {{"open"},
       [](const char* path, int flags, int mode) {
         return open(staged(path).c_str(), flags, mode);
       }},
      {{"recv"},
       [](int socket, void* data, size_t bytes, int flags) {
         return rest_if_empty(socket, recv(socket, data, bytes, flags));
       }},
      {{"accept"},
       [](int socket, sockaddr* peer, socklen_t* room) {
         return rest_if_empty(socket, accept(socket, peer, room));
       }},
      {{"opendir"}, [](const char* path) { return opendir(staged(path).c_str()); }},
  };
}

}  // namespace fake
