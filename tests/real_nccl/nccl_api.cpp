// A libnccl.so.2 with the symbols that VERSION has. Each call goes first to NVIDIA's library, which
// decides, connects, logs and may refuse, and then to the stand-in, which moves the data.
#include <dlfcn.h>

#include <cstring>

#include "real_nccl/device_memory.hpp"
#include "real_nccl/fakes.hpp"
#include "standin/core/collectives.hpp"
#include "standin/core/config.hpp"
#include "standin/core/driver.hpp"
#include "standin/core/network.hpp"

using standin::kInProgress;
using standin::kSuccess;
using standin::UniqueId;

namespace {

// The stand-in's id is kept in the end of NCCL's, which NCCL leaves empty.
constexpr size_t kStandinIdOffset = 96;
constexpr size_t kStandinIdBytes = sizeof(UniqueId) - kStandinIdOffset;

struct Comms {
  void* real = nullptr;
  void* standin = nullptr;
};

// One of the caller's buffers, which is in the stand-in's memory.
struct Buffer {
  const void* data;
};

// Each allocation has a twin in NCCL's memory, which is never touched.
auto& twins = *new std::map<const char*, char*>;

void* twin_of(const void* data) {
  const auto* byte = static_cast<const char*>(data);
  const auto& [start, twin] = *std::prev(twins.upper_bound(byte));
  return twin + (byte - start);
}

// What each library is given for an argument.
template <class T>
T for_real(T argument) {
  return argument;
}
template <class T>
T for_standin(T argument) {
  return argument;
}
void* for_real(Comms* comms) { return comms->real; }
void* for_standin(Comms* comms) { return comms->standin; }
void* for_real(Buffer buffer) { return twin_of(buffer.data); }
const void* for_standin(Buffer buffer) { return buffer.data; }

template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

void* real_library() {
  static void* const library = [] {
    standin::defer_to_real_nccl(fake::connected_nics);
    return fake::open_nccl(PACKAGED_NCCL);
  }();
  return library;
}

void* standin_library() {
  static void* const library = dlopen(STANDIN_NCCL, RTLD_NOW | RTLD_LOCAL);
  return library;
}

template <class Result = int, class... Arguments>
Result on_real(const char* name, Arguments... arguments) {
  return call<Result>(real_library(), name, for_real(arguments)...);
}

template <class Result = int, class... Arguments>
Result on_standin(const char* name, Arguments... arguments) {
  return call<Result>(standin_library(), name, for_standin(arguments)...);
}

bool has_failed(int code) { return code != kSuccess && code != kInProgress; }

template <class... Arguments>
int on_both(const char* name, Arguments... arguments) {
  const int code = on_real(name, arguments...);
  return has_failed(code) ? code : on_standin(name, arguments...);
}

// With NCCL_COMM_BLOCKING=0 a call may return, even with success, before it has done its work.
int settled(Comms* comms, int code) {
  if (has_failed(code)) return code;
  do {
    on_real("ncclCommGetAsyncError", comms, &code);
  } while (code == kInProgress);
  return code;
}

}  // namespace

extern "C" {

int ncclGetVersion(int* version) { return on_real(__func__, version); }
const char* ncclGetErrorString(int code) { return on_real<const char*>(__func__, code); }
const char* ncclGetLastError(void* unused) {
  const char* played = on_standin<const char*>(__func__, unused);
  return *played != '\0' ? played : on_real<const char*>(__func__, unused);
}

int ncclGetUniqueId(UniqueId* id) {
  UniqueId standins{};
  if (const int code = on_real(__func__, id)) return code;
  on_standin(__func__, &standins);
  memcpy(id->bytes + kStandinIdOffset, standins.bytes, kStandinIdBytes);
  return kSuccess;
}

int ncclCommInitRank(Comms** out, int ranks, UniqueId id, int rank) {
  UniqueId standins{};
  memcpy(standins.bytes, id.bytes + kStandinIdOffset, kStandinIdBytes);
  memset(id.bytes + kStandinIdOffset, 0, kStandinIdBytes);
  auto* comms = new Comms;
  if (const int code = settled(comms, on_real(__func__, &comms->real, ranks, id, rank)))
    return code;
  *out = comms;
  return on_standin(__func__, &comms->standin, ranks, standins, rank);
}

int ncclCommGetAsyncError(Comms* comms, int* state) {
  if (const int code = on_real(__func__, comms, state)) return code;
  return *state != kSuccess ? kSuccess : on_standin(__func__, comms, state);
}

int ncclCommFinalize(Comms* comms) { return on_both(__func__, comms); }
int ncclCommDestroy(Comms* comms) { return on_both(__func__, comms); }
int ncclCommAbort(Comms* comms) { return on_both(__func__, comms); }
int ncclGroupStart() { return on_both(__func__); }
int ncclGroupEnd() { return on_both(__func__); }

int ncclAllReduce(Buffer in, Buffer out, size_t count, int type, int op, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, op, c, s);
}
int ncclReduceScatter(Buffer in, Buffer out, size_t count, int type, int op, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, op, c, s);
}
int ncclReduce(Buffer in, Buffer out, size_t count, int type, int op, int root, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, op, root, c, s);
}
int ncclBroadcast(Buffer in, Buffer out, size_t count, int type, int root, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, root, c, s);
}
int ncclAllGather(Buffer in, Buffer out, size_t count, int type, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, c, s);
}
int ncclSend(Buffer in, size_t count, int type, int peer, Comms* c, void* s) {
  return on_both(__func__, in, count, type, peer, c, s);
}
int ncclRecv(Buffer out, size_t count, int type, int peer, Comms* c, void* s) {
  return on_both(__func__, out, count, type, peer, c, s);
}

int ncclMemAlloc(char** data, size_t bytes) {
  char* twin = nullptr;
  if (const int code = on_real(__func__, &twin, bytes)) return code;
  if (const int code = on_standin(__func__, data, bytes)) {
    on_real("ncclMemFree", twin);
    return code;
  }
  twins[*data] = twin;
  return kSuccess;
}
int ncclMemFree(char* data) {
  const int code = on_both(__func__, Buffer{data});
  twins.erase(data);
  return code;
}

// Registration changes nothing about the data, so the stand-in has no part in it.
int ncclCommRegister(Comms* comms, Buffer buffer, size_t bytes, void** handle) {
  return on_real(__func__, comms, buffer, bytes, handle);
}
int ncclCommDeregister(Comms* comms, void* handle) { return on_real(__func__, comms, handle); }

#if VERSION >= 22703
int ncclCommWindowRegister(Comms* comms, Buffer buffer, size_t bytes, void** window, int flags) {
  const auto fault = standin::fault_of("window_fails", {.gpu = standin::current_device()});
  fake::window_error = fault ? standin::kNotPermitted : 0;
  const int code = settled(comms, on_real(__func__, comms, buffer, bytes, window, flags));
  fake::window_error = 0;
  return code;
}
int ncclCommWindowDeregister(Comms* comms, void* window) {
  return on_real(__func__, comms, window);
}
#endif

#if VERSION >= 22803
int ncclAlltoAll(Buffer in, Buffer out, size_t count, int type, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, c, s);
}
int ncclGather(Buffer in, Buffer out, size_t count, int type, int root, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, root, c, s);
}
int ncclScatter(Buffer in, Buffer out, size_t count, int type, int root, Comms* c, void* s) {
  return on_both(__func__, in, out, count, type, root, c, s);
}
#endif

}  // extern "C"
