// Runs the product's own kernel code on the stream's thread.
#include <elf.h>

#include <cstring>
#include <string_view>

#include "backend/device/kernels/threads.hpp"
#include "standin/core/config.hpp"
#include "standin/core/memory.hpp"
#include "standin/core/stream.hpp"

namespace standin {
namespace {

// Their addresses serve as handles.
char fill_kernel;
char verify_kernel;

// NVIDIA's ELF files keep the architecture in the flags: the lowest byte, or from ABI 8 the next.
int architecture_of(const Elf64_Ehdr& header) {
  return header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
}

void run_threads(bool verify, const diag::backend::KernelWork& work, unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) {
    if (!verify) {
      diag::backend::fill_in_thread(work, thread, threads);
      continue;
    }
    const diag::backend::KernelTally tally = diag::backend::verify_in_thread(work, thread, threads);
    work.tally->wrong += tally.wrong;
    work.tally->first = std::min(work.tally->first, tally.first);
  }
}

}  // namespace

int load_module(void** module, const void* image) {
  if (current_device() < 0) return kInvalidContext;
  const bool is_elf = memcmp(image, ELFMAG, SELFMAG) == 0;
  if (fault_of("old_driver")) return is_elf ? kInvalidImage : kUnsupportedPtx;
  if (is_elf) {
    const int built_for = architecture_of(*static_cast<const Elf64_Ehdr*>(image));
    if (built_for / 10 != architecture() / 10 || built_for > architecture()) return kNoBinaryForGpu;
  } else if (strstr(static_cast<const char*>(image), ".visible .entry verify(") == nullptr) {
    return kInvalidImage;
  }
  *module = const_cast<void*>(image);
  return kOk;
}

int find_kernel(void** kernel, const void* module, const char* name) {
  if (module == nullptr) return kInvalidHandle;
  const std::string_view wanted = name;
  *kernel = wanted == "fill" ? &fill_kernel : wanted == "verify" ? &verify_kernel : nullptr;
  return *kernel != nullptr ? kOk : kNotFound;
}

int launch_kernel(void* kernel, unsigned threads, Stream* stream, void** parameters) {
  if (const int code = check_stream(stream)) return code;
  if (kernel != &fill_kernel && kernel != &verify_kernel) return kInvalidHandle;
  if (threads == 0) return kInvalidValue;
  const auto work = *static_cast<const diag::backend::KernelWork*>(parameters[0]);
  const uint64_t width =
      diag::with_format(work.recipe.type, []<class F>(F) { return F::kWidth / 8; });
  const Range data = find_range(work.data, work.count * width);
  const Range tally = find_range(work.tally, sizeof(diag::backend::KernelTally));
  stream->run_unmodelled([=] {
    if (!data || !tally || data.allocation->device != stream->device || data.offset % width != 0) {
      return stream->fail(kIllegalAddress);
    }
    diag::backend::KernelWork mapped = work;
    mapped.data = data.data();
    mapped.tally = reinterpret_cast<diag::backend::KernelTally*>(tally.data());
    // A whole grid strides through memory, which a processor does slowly.
    run_threads(kernel == &verify_kernel, mapped, work.count <= 1 << 14 ? threads : 1);
  });
  return kOk;
}

}  // namespace standin
