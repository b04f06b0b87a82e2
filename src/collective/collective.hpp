#pragma once

#include <cstdint>

#include "base/names.hpp"
#include "collective/types.hpp"

// Names, sizes and bandwidths as nccl-tests defines them, so that figures are comparable.
namespace diag {

DIAG_NAME_ENUM(Collective, "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce",
               "alltoall", "gather", "scatter", "sendrecv")
DIAG_NAME_ENUM(DataType, "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float",
               "double", "bfloat16", "f8e4m3", "f8e5m2")
DIAG_NAME_ENUM(RedOp, "sum", "prod", "max", "min", "avg", "none")

uint64_t element_bytes(DataType type);
bool reduces(Collective collective);
bool has_root(Collective collective);
// busbw = algbw x this.
double bus_factor(Collective collective, int ranks);

// All in elements.
struct Layout {
  uint64_t count = 0;  // what is passed to NCCL
  uint64_t send = 0;
  uint64_t receive = 0;
  // In place, where each part lies in the one buffer.
  uint64_t send_offset = 0;
  uint64_t receive_offset = 0;
};

Layout layout_of(Collective collective, DataType type, uint64_t requested_bytes, int rank,
                 int ranks);
// The size that is reported, and that bandwidth is computed from: the request after rounding.
uint64_t rounded_bytes(Collective collective, DataType type, uint64_t requested_bytes, int ranks);

}  // namespace diag
