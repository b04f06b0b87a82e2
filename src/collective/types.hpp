#pragma once

// Plain enums with no dependencies, so that CUDA kernels can include them.
namespace diag {

enum class Collective {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kAllToAll,
  kGather,
  kScatter,
  kSendRecv,
};

// The values are those of ncclDataType_t.
enum class DataType {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kHalf,
  kFloat,
  kDouble,
  kBfloat16,
  kFloat8E4M3,
  kFloat8E5M2,
};

// The values are those of ncclRedOp_t, but for kNone, which only moves data.
enum class RedOp { kSum, kProd, kMax, kMin, kAvg, kNone };

}  // namespace diag
