// NVIDIA links CUDA's runtime into libnccl, so no other library can take its place. But the symbol
// table names each of its functions, and a jump is written at their start, in this process's memory
// only. x86-64.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "real_nccl/fakes.hpp"
#include "standin/core/config.hpp"
#include "standin/core/driver.hpp"

namespace fake {
namespace {

constexpr size_t kJumpBytes = 22;

[[noreturn]] void give_up(const char* what, const char* detail) {
  fprintf(stderr, "fake machine: %s: %s\n", what, detail);
  _exit(70);
}

int not_faked(const char* name) {
  fprintf(stderr, "fake machine: %s is not faked\n", name);
  return standin::kNotSupported;
}

void* find_in(const Fakes& fakes, std::string_view name) {
  for (const Fake& fake : fakes) {
    if (std::ranges::count(fake.names, name) > 0) return fake.address;
  }
  return nullptr;
}

void overwrite(char* at, std::string_view bytes, int protection) {
  char* page = at - reinterpret_cast<uintptr_t>(at) % getpagesize();
  const size_t length = at + bytes.size() - page;
  if (mprotect(page, length, protection | PROT_WRITE) != 0) give_up("mprotect", strerror(errno));
  std::ranges::copy(bytes, at);
  mprotect(page, length, protection);
}

std::string bytes_of(const void* pointer) {
  return {reinterpret_cast<const char*>(&pointer), sizeof pointer};
}

void write_jump(char* from, const void* to, const char* first_argument = nullptr) {
  std::string code = first_argument == nullptr ? "" : "\x48\xbf" + bytes_of(first_argument);
  code += "\x48\xb8" + bytes_of(to) + "\xff\xe0";  // mov rdi; mov rax; jmp rax
  overwrite(from, code, PROT_READ | PROT_EXEC);
}

// The one function of NCCL's own that is replaced. No kernel runs, so the proxy would wait for ever
// for the work that this hands to it.
constexpr std::string_view kSaveProxyOp = "_Z15ncclProxySaveOpP8ncclCommP11ncclProxyOpPb";
char* save_proxy_op = nullptr;
auto& save_proxy_op_start = *new std::string;

int drop_proxy_op(void* comm, void* operation, bool* is_needed) {
  // The proxy must meet this fault itself, and the worker does not outlive it.
  if (standin::fault_of("retries_run_out",
                        {.gpu = standin::current_device(), .nics = connected_nics()})) {
    overwrite(save_proxy_op, save_proxy_op_start, PROT_READ | PROT_EXEC);
    return reinterpret_cast<decltype(&drop_proxy_op)>(save_proxy_op)(comm, operation, is_needed);
  }
  if (is_needed != nullptr) *is_needed = false;
  return 0;
}

// The file stays mapped, since `not_faked` is given names from it.
class ElfFile {
 public:
  explicit ElfFile(const char* path) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status {};
    if (fstat(fd, &status) != 0) give_up("cannot read", path);
    bytes_ = static_cast<const char*>(mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0));
    close(fd);
  }

  std::span<const Elf64_Shdr> sections() const {
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes_);
    return {reinterpret_cast<const Elf64_Shdr*>(bytes_ + header->e_shoff), header->e_shnum};
  }

  template <class Entry>
  std::span<const Entry> entries(const Elf64_Shdr& section) const {
    return {reinterpret_cast<const Entry*>(bytes_ + section.sh_offset),
            section.sh_size / sizeof(Entry)};
  }

  const char* name(const Elf64_Shdr& table, const Elf64_Sym& symbol) const {
    return bytes_ + sections()[table.sh_link].sh_offset + symbol.st_name;
  }

 private:
  const char* bytes_;
};

// The runtime's documented functions are cudaXxx. A name with a dot is a part of one.
bool is_runtime_function(std::string_view name) {
  return name.size() > 4 && name.starts_with("cuda") && std::isupper(name[4]) != 0 &&
         name.find('.') == std::string_view::npos;
}

void bind_functions(const ElfFile& file, const Elf64_Shdr& table, char* base) {
  for (const Elf64_Sym& symbol : file.entries<Elf64_Sym>(table)) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size < kJumpBytes) continue;
    const char* name = file.name(table, symbol);
    char* code = base + symbol.st_value;
    if (name == kSaveProxyOp) {
      save_proxy_op = code;
      save_proxy_op_start.assign(code, kJumpBytes);
      write_jump(code, reinterpret_cast<void*>(drop_proxy_op));
    } else if (!is_runtime_function(name)) {
      continue;
    } else if (const void* own = find_fake(name)) {
      write_jump(code, own);
    } else {
      write_jump(code, reinterpret_cast<void*>(not_faked), name);
    }
  }
}

void bind_imports(const ElfFile& file, const Elf64_Shdr& relocations, char* base) {
  const Fakes imports = import_fakes();
  const Elf64_Shdr& table = file.sections()[relocations.sh_link];
  for (const Elf64_Rela& slot : file.entries<Elf64_Rela>(relocations)) {
    const auto type = ELF64_R_TYPE(slot.r_info);
    if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
    const Elf64_Sym& symbol = file.entries<Elf64_Sym>(table)[ELF64_R_SYM(slot.r_info)];
    if (const void* own = find_in(imports, file.name(table, symbol))) {
      overwrite(base + slot.r_offset, bytes_of(own), PROT_READ | PROT_WRITE);
    }
  }
}

}  // namespace

void* find_fake(std::string_view name) {
  static const auto& tables =
      *new std::vector{cuda_device_fakes(), cuda_memory_fakes(), verbs_fakes()};
  for (const Fakes& table : tables) {
    if (void* found = find_in(table, name)) return found;
  }
  return nullptr;
}

void* open_nccl(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) give_up("dlopen", dlerror());
  link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  char* base = reinterpret_cast<char*>(loaded->l_addr);
  const ElfFile file(loaded->l_name);
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type == SHT_SYMTAB) bind_functions(file, section, base);
    if (section.sh_type == SHT_RELA) bind_imports(file, section, base);
  }
  if (save_proxy_op == nullptr) give_up("its symbol table is stripped or has changed", path);
  return library;
}

}  // namespace fake
