#include "collective/collective.hpp"

#include <algorithm>

namespace diag {

uint64_t element_bytes(DataType type) {
  constexpr std::array<uint64_t, 12> kBytes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kBytes.at(static_cast<size_t>(type));
}

bool reduces(Collective collective) {
  using enum Collective;
  return collective == kAllReduce || collective == kReduceScatter || collective == kReduce;
}

bool has_root(Collective collective) {
  using enum Collective;
  return collective == kBroadcast || collective == kReduce || collective == kGather ||
         collective == kScatter;
}

double bus_factor(Collective collective, int ranks) {
  using enum Collective;
  if (collective == kBroadcast || collective == kReduce || collective == kSendRecv) return 1;
  return (collective == kAllReduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

Layout layout_of(Collective collective, DataType type, uint64_t requested_bytes, int rank,
                 int ranks) {
  const uint64_t whole = requested_bytes / element_bytes(type);
  const uint64_t per_16_bytes = 16 / element_bytes(type);
  const uint64_t block = whole / ranks / per_16_bytes * per_16_bytes;
  switch (collective) {
    case Collective::kAllGather:
    case Collective::kGather:
      return {block, block, block * ranks, block * rank, 0};
    case Collective::kReduceScatter:
    case Collective::kScatter:
      return {block, block * ranks, block, 0, block * rank};
    case Collective::kAllToAll:
      return {block, block * ranks, block * ranks, 0, 0};
    default:
      return {whole, whole, whole, 0, 0};
  }
}

uint64_t rounded_bytes(Collective collective, DataType type, uint64_t requested_bytes, int ranks) {
  const Layout layout = layout_of(collective, type, requested_bytes, 0, ranks);
  return std::max(layout.send, layout.receive) * element_bytes(type);
}

}  // namespace diag
