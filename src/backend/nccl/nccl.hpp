#pragma once

#include "backend/device/runtime.hpp"

namespace diag::backend {

using NcclComm = struct OpaqueComm*;

struct NcclUniqueId {
  std::array<unsigned char, 128> bytes;
};

inline constexpr int kNcclSuccess = 0;
inline constexpr int kNcclInvalidUsage = 5;
inline constexpr int kNcclInProgress = 7;
inline constexpr int kNcclSymmetricWindow = 1;

constexpr int nccl_version(int major, int minor, int patch) {
  return major * 10000 + minor * 100 + patch;
}

// NCCL or RCCL. Types and operations are passed as the values of DataType and RedOp.
struct Nccl {
  // An empty `path` leaves the search to the loader. Notes the path and the version in `info`.
  // Throws LibraryError.
  Nccl(BackendKind kind, const std::string& path, DeviceInfo& info);

  Library library;
  bool is_rccl;
  int version = 0;
  // Names the call, and gives the library's words and its last warning.
  std::string describe(const char* call_name, int code) const;

  Symbol<int*> get_version;
  Symbol<NcclUniqueId*> get_unique_id;
  Symbol<NcclComm*, int, NcclUniqueId, int> init_rank;
  Symbol<NcclComm, int*> get_async_error;
  Symbol<NcclComm> finalize;
  Symbol<NcclComm> destroy;
  Symbol<> group_start;
  Symbol<> group_end;
  Symbol<const void*, void*, size_t, int, int, NcclComm, GpuStream> all_reduce;
  Symbol<const void*, void*, size_t, int, int, NcclComm, GpuStream> reduce_scatter;
  Symbol<const void*, void*, size_t, int, int, int, NcclComm, GpuStream> reduce;
  Symbol<const void*, void*, size_t, int, int, NcclComm, GpuStream> broadcast;
  Symbol<const void*, void*, size_t, int, NcclComm, GpuStream> all_gather;
  Symbol<const void*, size_t, int, int, NcclComm, GpuStream> send;
  Symbol<void*, size_t, int, int, NcclComm, GpuStream> receive;
  const char* (*error_text)(int) = nullptr;
  const char* (*last_warning)(NcclComm) = nullptr;

  // Missing from some versions.
  Symbol<void**, size_t> allocate;
  Symbol<void*> free;
  Symbol<NcclComm, void*, size_t, void**> register_local;
  Symbol<NcclComm, void*> deregister_local;
  Symbol<NcclComm, void*, size_t, void**, int> register_window;
  Symbol<NcclComm, void*> deregister_window;
  Symbol<const void*, void*, size_t, int, NcclComm, GpuStream> all_to_all;
  Symbol<const void*, void*, size_t, int, int, NcclComm, GpuStream> gather;
  Symbol<const void*, void*, size_t, int, int, NcclComm, GpuStream> scatter;
};

}  // namespace diag::backend
