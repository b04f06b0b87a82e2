// NCCL's allocator, and registration with each version's way of not doing it.
#include <algorithm>

#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"
#include "standin/core/settings.hpp"

namespace standin {
namespace {

void* keep(Comm& comm, const Range& range, bool is_window) {
  Registration& kept = comm.registrations.emplace_back(Registration{range, is_window});
  ++range.allocation->registrations;
  // From 2.28 a true window is in device memory, and any other handle in the host's.
  if (!is_window || comm.flavour.version < 22800 || allocate(&kept.handle, 64) != kOk) {
    kept.handle = &kept;
  }
  return kept.handle;
}

bool has_symmetric_memory(const Comm& comm) {
  const bool needs_p2p_everywhere = comm.flavour.version < 22800;
  for (const int rank : comm.everyone()) {
    if (!comm.member(rank).windows || (needs_p2p_everywhere && !comm.member(rank).p2p))
      return false;
  }
  return !needs_p2p_everywhere || comm.one_domain();
}

}  // namespace

int allocate_for_nccl(void** data, size_t bytes) {
  load_conf_files();
  if (fault_of("old_runtime")) {
    return warn(kCudaError,
                "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'",
                "allocator.cc:92");
  }
  const int code = allocate(data, bytes);
  if (code == kOk) return kSuccess;
  return warn(kCudaError,
              "Cuda failure " + std::to_string(code) + " '" +
                  (code == kOutOfMemory ? "out of memory" : "invalid argument") + "'",
              "allocator.cc:62");
}

int release_for_nccl(void* data) {
  if (release(data) == kOk) return kSuccess;
  return warn(kCudaError,
              "the memory is registered or not an allocation, or the device has failed");
}

int register_local(Comm* comm, void* data, size_t bytes, void** handle) {
  if (const int code = check_ready(comm)) return code;
  Range range;
  if (const int code = comm->check_range(data, bytes, range)) return code;
  *handle = range && setting("NCCL_LOCAL_REGISTER") != "0" ? keep(*comm, range, false) : nullptr;
  return kSuccess;
}

int register_window(Comm* comm, void* data, size_t bytes, void** window, int flags) {
  if (const int code = check_ready(comm)) return code;
  Range range;
  if (const int code = comm->check_range(data, bytes, range)) return code;
  if (!range || range.offset % 4096 != 0 || flags != 1) {
    return warn(kInvalidArgument, "Window address must be suitably aligned.");
  }
  const int code = comm->start([=]() -> int {
    if (comm->flavour.version < 22800 &&
        (setting("NCCL_CUMEM_ENABLE", comm->flavour.is_rccl ? "0" : "1") == "0" ||
         setting("NCCL_LOCAL_REGISTER") == "0")) {
      *window = nullptr;
      return kSuccess;
    }
    if (!has_symmetric_memory(*comm)) {
      *window = comm->flavour.version >= 22902 ? nullptr : keep(*comm, range, false);
      return kSuccess;
    }
    // A rank that fails skips the barrier, so the others hang.
    const Situation situation = comm->situation(comm->everyone(), bytes);
    if (fault_of("window_hangs", situation)) hang();
    if (const auto fault = fault_of("window_fails", situation)) {
      return warn(static_cast<int>(fault->number("code", kCudaError)),
                  fault->text("text", "Cuda failure 800 'operation not permitted'"),
                  "dev_runtime.cc:160");
    }
    comm->meet();
    // 2.28 then leaves the output unwritten.
    if (!fault_of("window_null", situation)) *window = keep(*comm, range, true);
    return kSuccess;
  });
  return code == kInProgress && comm->flavour.version >= 22800 ? kSuccess : code;
}

int deregister(Comm* comm, void* handle) {
  if (const int code = check_ready(comm)) return code;
  if (handle == nullptr) return kSuccess;
  const auto kept = std::find_if(comm->registrations.begin(), comm->registrations.end(),
                                 [&](const Registration& one) { return one.handle == handle; });
  if (kept == comm->registrations.end()) {
    return warn(kInvalidUsage, "Deregister: Could not find handle");
  }
  if (comm->unfinished > 0) return warn(kInvalidUsage, "deregistered with work on the stream");
  if (handle != &*kept) release(handle);
  --kept->range.allocation->registrations;
  comm->registrations.erase(kept);
  return kSuccess;
}

}  // namespace standin
