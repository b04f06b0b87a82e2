#pragma once

#include <cstddef>

#include "collective/types.hpp"

// NCCL's calls. Each returns an ncclResult_t.
namespace standin {

struct Comm;
struct Stream;

enum NcclCode {
  kSuccess = 0,
  kCudaError = 1,
  kSystemError = 2,
  kInternalError = 3,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
  kInProgress = 7,
};

struct UniqueId {
  char bytes[128];
};

struct Flavour {
  int version;
  bool is_rccl;
};

int make_unique_id(UniqueId* id);
int init_rank(Flavour flavour, Comm** comm, int ranks, const UniqueId& id, int rank);
int async_error(Comm* comm, int* state);
int finalize_comm(Comm* comm);
int destroy_comm(Comm* comm);
int abort_comm(Comm* comm);

int allocate_for_nccl(void** data, size_t bytes);
int release_for_nccl(void* data);
int register_local(Comm* comm, void* data, size_t bytes, void** handle);
int register_window(Comm* comm, void* data, size_t bytes, void** window, int flags);
int deregister(Comm* comm, void* handle);

struct Call {
  diag::Collective collective;
  const void* send;
  void* receive;
  size_t count;
  int type;
  int op;
  int root;
  Comm* comm;
  Stream* stream;
};

// all_reduce, all_gather, reduce_scatter, broadcast and reduce.
int enqueue_collective(const Call& call);
// alltoall, gather and scatter, which NCCL too turns into transfers.
int enqueue_exchange(const Call& call);
int enqueue_transfer(bool sends, const void* data, size_t count, int type, int peer, Comm* comm,
                     Stream* stream);
int group_start();
int group_end();

}  // namespace standin
