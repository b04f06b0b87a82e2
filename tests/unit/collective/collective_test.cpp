#include "collective/collective.hpp"

#include <gmock/gmock.h>

// The expected values follow nccl-tests' GetCollByteCount and GetBw functions.
namespace diag {
namespace {

using enum Collective;
using testing::FieldsAre;

TEST(Collective, WholeBuffersRoundDownToElements) {
  for (const Collective collective : {kAllReduce, kBroadcast, kReduce, kSendRecv}) {
    EXPECT_THAT(layout_of(collective, DataType::kFloat, 1003, 2, 3),
                FieldsAre(250, 250, 250, 0, 0));
    EXPECT_EQ(rounded_bytes(collective, DataType::kFloat, 1003, 3), 1000);
  }
}

TEST(Collective, BlocksRoundDownTo16Bytes) {
  for (const Collective collective : {kAllGather, kGather}) {
    EXPECT_THAT(layout_of(collective, DataType::kFloat, 1003, 2, 3),
                FieldsAre(80, 80, 240, 160, 0));
  }
  for (const Collective collective : {kReduceScatter, kScatter}) {
    EXPECT_THAT(layout_of(collective, DataType::kDouble, 1003, 1, 3),
                FieldsAre(40, 120, 40, 0, 40));
  }
  EXPECT_THAT(layout_of(kAllToAll, DataType::kInt8, 1003, 1, 3), FieldsAre(320, 960, 960, 0, 0));
  EXPECT_EQ(rounded_bytes(kAllGather, DataType::kHalf, 1003, 3), 960);
  EXPECT_EQ(rounded_bytes(kAllGather, DataType::kFloat, 64, 8), 0);
  EXPECT_EQ(rounded_bytes(kAllToAll, DataType::kInt8, uint64_t{8} << 30, 2), uint64_t{8} << 30);
}

TEST(Collective, BusFactors) {
  EXPECT_DOUBLE_EQ(bus_factor(kAllReduce, 8), 1.75);
  EXPECT_DOUBLE_EQ(bus_factor(kAllReduce, 1), 0);
  for (const Collective collective : {kAllGather, kReduceScatter, kAllToAll, kGather, kScatter}) {
    EXPECT_DOUBLE_EQ(bus_factor(collective, 8), 0.875);
  }
  for (const Collective collective : {kBroadcast, kReduce, kSendRecv}) {
    EXPECT_DOUBLE_EQ(bus_factor(collective, 8), 1);
  }
}

}  // namespace
}  // namespace diag
