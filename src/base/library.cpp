#include "base/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace diag {

// RTLD_LOCAL, because NCCL and RCCL export the same names.
Library::Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw LibraryError(dlerror());
}

std::string Library::path() const {
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return std::filesystem::weakly_canonical(map->l_name);
}

void* Library::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace diag
