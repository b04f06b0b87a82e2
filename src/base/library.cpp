#include "base/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <vector>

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

void keep_loaded_libraries() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  for (const std::string& path : paths)
    dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace diag
