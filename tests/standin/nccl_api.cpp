// libnccl and librccl: the symbols that VERSION has.
#include <array>

#include "standin/core/collectives.hpp"
#include "standin/core/log.hpp"

using namespace standin;
using enum diag::Collective;

#ifdef RCCL
constexpr Flavour kFlavour{VERSION, true};
#define ncclAlltoAll ncclAllToAll
#else
constexpr Flavour kFlavour{VERSION, false};
#endif

extern "C" {

int ncclGetVersion(int* version) {
  *version = VERSION;
  return kSuccess;
}

const char* ncclGetErrorString(int code) {
  constexpr std::array kTexts = {"no error",
                                 "unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
                                 "unhandled system error (run with NCCL_DEBUG=INFO for details)",
                                 "internal error - please report this issue to the NCCL developers",
                                 "invalid argument (run with NCCL_DEBUG=WARN for details)",
                                 "invalid usage (run with NCCL_DEBUG=WARN for details)",
                                 "remote process exited or there was a network error",
                                 "NCCL operation in progress"};
  return code >= 0 && code < int(kTexts.size()) ? kTexts[code] : "unknown result code";
}

const char* ncclGetLastError(Comm*) { return last_warning(); }
int ncclGetUniqueId(UniqueId* id) { return make_unique_id(id); }
int ncclCommInitRank(Comm** comm, int ranks, UniqueId id, int rank) {
  return init_rank(kFlavour, comm, ranks, id, rank);
}
int ncclCommGetAsyncError(Comm* comm, int* state) { return async_error(comm, state); }
int ncclCommFinalize(Comm* comm) { return finalize_comm(comm); }
int ncclCommDestroy(Comm* comm) { return destroy_comm(comm); }
int ncclCommAbort(Comm* comm) { return abort_comm(comm); }
int ncclGroupStart() { return group_start(); }
int ncclGroupEnd() { return group_end(); }

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, Comm* c, Stream* s) {
  return enqueue_collective({kAllReduce, in, out, count, type, op, 0, c, s});
}
int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, Comm* c,
                      Stream* s) {
  return enqueue_collective({kReduceScatter, in, out, count, type, op, 0, c, s});
}
int ncclReduce(const void* in, void* out, size_t count, int type, int op, int root, Comm* c,
               Stream* s) {
  return enqueue_collective({kReduce, in, out, count, type, op, root, c, s});
}
int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, Comm* c, Stream* s) {
  return enqueue_collective({kBroadcast, in, out, count, type, 0, root, c, s});
}
int ncclAllGather(const void* in, void* out, size_t count, int type, Comm* c, Stream* s) {
  return enqueue_collective({kAllGather, in, out, count, type, 0, 0, c, s});
}
int ncclSend(const void* in, size_t count, int type, int peer, Comm* c, Stream* s) {
  return enqueue_transfer(true, in, count, type, peer, c, s);
}
int ncclRecv(void* out, size_t count, int type, int peer, Comm* c, Stream* s) {
  return enqueue_transfer(false, out, count, type, peer, c, s);
}

#if VERSION >= 21901
int ncclMemAlloc(void** data, size_t bytes) { return allocate_for_nccl(data, bytes); }
int ncclMemFree(void* data) { return release_for_nccl(data); }
int ncclCommRegister(Comm* comm, void* data, size_t bytes, void** handle) {
  return register_local(comm, data, bytes, handle);
}
int ncclCommDeregister(Comm* comm, void* handle) { return deregister(comm, handle); }
#endif

#if VERSION >= 22703
int ncclCommWindowRegister(Comm* comm, void* data, size_t bytes, void** window, int flags) {
  return register_window(comm, data, bytes, window, flags);
}
int ncclCommWindowDeregister(Comm* comm, void* window) { return deregister(comm, window); }
#endif

#if VERSION >= 22803 || defined(RCCL)
int ncclAlltoAll(const void* in, void* out, size_t count, int type, Comm* c, Stream* s) {
  return enqueue_exchange({kAllToAll, in, out, count, type, 0, 0, c, s});
}
int ncclGather(const void* in, void* out, size_t count, int type, int root, Comm* c, Stream* s) {
  return enqueue_exchange({kGather, in, out, count, type, 0, root, c, s});
}
int ncclScatter(const void* in, void* out, size_t count, int type, int root, Comm* c, Stream* s) {
  return enqueue_exchange({kScatter, in, out, count, type, 0, root, c, s});
}
#endif

}  // extern "C"
