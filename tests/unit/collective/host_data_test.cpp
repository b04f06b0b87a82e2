#include "collective/host_data.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "collective/collective.hpp"
#include "collective/formats.hpp"

namespace diag {
namespace {

using Words = std::vector<uint64_t>;  // room for as many elements of any type

constexpr std::array kReductions = {RedOp::kSum, RedOp::kProd, RedOp::kMax, RedOp::kMin,
                                    RedOp::kAvg};

Words filled(uint64_t count, const Pattern& pattern) {
  Words data(count);
  fill_on_host(data.data(), count, pattern);
  return data;
}

Pattern of_rank(Pattern pattern, int rank) {
  pattern.rank = rank;
  return pattern;
}

Pattern result_of(DataType type, RedOp op, int ranks) {
  return {.type = type, .op = op, .ranks = ranks, .rank = kReducedOverRanks, .seed = 7};
}

// Combines random pairs until one is left, so both the order and the shape of the tree vary.
Words reduce_shuffled(std::vector<Words> parts, const Pattern& pattern, unsigned seed) {
  std::mt19937 random(seed);
  while (parts.size() > 1) {
    std::swap(parts[random() % parts.size()], parts.back());
    Words& into = parts[random() % (parts.size() - 1)];
    reduce_on_host(pattern.type, pattern.op, into.data(), into.data(), parts.back().data(),
                   into.size());
    parts.pop_back();
  }
  return parts[0];
}

std::vector<Words> inputs_of(const Pattern& pattern, uint64_t count) {
  std::vector<Words> inputs(pattern.ranks);
  for (int rank = 0; rank < pattern.ranks; ++rank) {
    inputs[rank] = filled(count, of_rank(pattern, rank));
  }
  return inputs;
}

uint64_t wrong_after_reducing(std::vector<Words> inputs, const Pattern& pattern) {
  Words total = reduce_shuffled(std::move(inputs), pattern, pattern.ranks);
  if (pattern.op == RedOp::kAvg) {
    finish_average(pattern.type, total.data(), total.size(), pattern.ranks);
  }
  return verify_on_host(total.data(), total.size(), pattern).wrong;
}

TEST(HostData, ReductionsAreExactInAnyOrder) {
  for (const DataType type : all_values<DataType>()) {
    for (const RedOp op : kReductions) {
      for (const int ranks : {1, 2, 3, 7, 8, 63, 64, 72, 255, 256, 1000}) {
        const Pattern pattern = result_of(type, op, ranks);
        EXPECT_EQ(wrong_after_reducing(inputs_of(pattern, 100), pattern), 0)
            << name_of(type) << " " << name_of(op) << " over " << ranks;
      }
    }
  }
}

TEST(HostData, ReductionsAreExactOnTheLargestClusters) {
  for (const DataType type : all_values<DataType>()) {
    for (const RedOp op : kReductions) {
      const int ranks = type == DataType::kFloat && op == RedOp::kSum ? 70001 : 16384;
      const Pattern pattern = result_of(type, op, ranks);
      EXPECT_EQ(wrong_after_reducing(inputs_of(pattern, 8), pattern), 0)
          << name_of(type) << " " << name_of(op);
    }
  }
}

TEST(HostData, FloatingAverageAllowsScalingBeforeTheSum) {
  for (const DataType type : all_values<DataType>()) {
    with_format(type, [&]<class F>(F) {
      if constexpr (F::kFloating) {
        for (const int ranks : {1, 3, 7, 72, 341, 1500}) {
          const Pattern pattern = result_of(type, RedOp::kAvg, ranks);
          const std::vector scale(64, encode<F>(as_real<F>(1.0 / ranks)));
          std::vector<Words> inputs = inputs_of(pattern, 64);
          for (Words& input : inputs) {
            reduce_on_host(type, RedOp::kProd, input.data(), input.data(), scale.data(), 64);
          }
          const Words total = reduce_shuffled(inputs, pattern, 1);
          EXPECT_EQ(verify_on_host(total.data(), 64, pattern).wrong, 0) << name_of(type) << ranks;
        }
      }
    });
  }
}

TEST(HostData, OnlyFloatingAverageHasATolerance) {
  const auto wrong_when_off_by = [](RedOp op, uint64_t last_places) {
    const Pattern pattern = result_of(DataType::kDouble, op, 4);
    Words data = filled(10, pattern);
    data[5] += last_places;
    return verify_on_host(data.data(), 10, pattern).wrong;
  };
  EXPECT_EQ(wrong_when_off_by(RedOp::kAvg, 2), 0);
  EXPECT_EQ(wrong_when_off_by(RedOp::kAvg, 3), 1);
  EXPECT_EQ(wrong_when_off_by(RedOp::kSum, 1), 1);
}

TEST(HostData, NoticesADroppedOrDoubledRank) {
  for (const DataType type : all_values<DataType>()) {
    for (const RedOp op : kReductions) {
      for (const int ranks : {2, 9, 70}) {
        const Pattern pattern = result_of(type, op, ranks);
        const std::vector<Words> inputs = inputs_of(pattern, 70);
        for (const int rank : {0, ranks / 2, ranks - 1}) {
          SCOPED_TRACE(fmt::format("{} {} {}/{}", name_of(type), name_of(op), rank, ranks));
          std::vector<Words> changed = inputs;
          changed.erase(changed.begin() + rank);
          EXPECT_GT(wrong_after_reducing(changed, pattern), 0);
          if (op == RedOp::kMax || op == RedOp::kMin) continue;  // doubling changes nothing
          changed.insert(changed.end(), 2, inputs[rank]);
          EXPECT_GT(wrong_after_reducing(changed, pattern), 0);
        }
      }
    }
  }
}

TEST(HostData, DiffersByRankPositionAndSeed) {
  for (const DataType type : all_values<DataType>()) {
    for (const RedOp op : all_values<RedOp>()) {
      const Pattern base{.type = type, .op = op, .ranks = 4, .rank = 1};
      std::vector patterns(7, base);
      patterns[1].rank = 2;
      patterns[2].seed = 1;
      patterns[3].seed = uint64_t{1} << 32;
      patterns[4].first_index = 4;
      patterns[5].first_index = uint64_t{1} << 32;
      patterns[6].first_index = uint64_t{1} << 31;
      std::set<Words> distinct;
      for (const Pattern& pattern : patterns) distinct.insert(filled(64, pattern));
      EXPECT_EQ(distinct.size(), patterns.size()) << name_of(type) << " " << name_of(op);
    }
  }
}

TEST(HostData, AnUnwrittenOutputIsWrongEverywhere) {
  for (const DataType type : all_values<DataType>()) {
    for (const RedOp op : kReductions) {
      const Pattern pattern = result_of(type, op, 5);
      Pattern unwritten = pattern;
      unwritten.inverted = true;
      EXPECT_EQ(verify_on_host(filled(1500, unwritten).data(), 1500, pattern).wrong, 1500);
    }
  }
}

TEST(HostData, ReportsTheFirstWrongElementAcrossThe32BitBoundary) {
  Pattern pattern{.type = DataType::kUint64, .first_index = (uint64_t{1} << 32) - 100};
  Words data = filled(3000, pattern);
  const uint64_t right = data[2000];
  data[2000] ^= 16;
  data[2999] ^= 1;
  EXPECT_THAT(verify_on_host(data.data(), 3000, pattern),
              testing::FieldsAre(2, 2000, right, right ^ 16));
  pattern.first_index += 150;
  EXPECT_EQ(verify_on_host(&data[150], 1000, pattern).wrong, 0);
}

TEST(HostData, IntegerArithmeticWrapsAndKnowsItsSign) {
  std::array<int8_t, 2> a = {100, -7};
  const std::array<int8_t, 2> b = {100, 2};
  std::array<int8_t, 2> out{};
  reduce_on_host(DataType::kInt8, RedOp::kMax, out.data(), a.data(), b.data(), 2);
  EXPECT_THAT(out, testing::ElementsAre(100, 2));
  reduce_on_host(DataType::kUint8, RedOp::kMax, out.data(), a.data(), b.data(), 2);
  EXPECT_THAT(out, testing::ElementsAre(100, -7));
  reduce_on_host(DataType::kInt8, RedOp::kAvg, a.data(), a.data(), b.data(), 2);
  finish_average(DataType::kInt8, a.data(), 2, 2);
  EXPECT_THAT(a, testing::ElementsAre(-28, -2));
}

TEST(HostData, NarrowFormatsRoundToNearestEven) {
  using Half = Format<uint16_t, 10>;
  using E4M3 = Format<uint8_t, 3>;
  EXPECT_EQ(encode<Half>(1.0F / 3), 0x3555);
  EXPECT_EQ(encode<Half>(2049), 0x6800);
  EXPECT_EQ(encode<Half>(-2051), 0xe802);
  EXPECT_EQ(encode<Half>(std::ldexp(3.0F, -25)), 2);
  EXPECT_EQ(encode<E4M3>(1.0F / 72), 7);
  EXPECT_EQ(encode<E4M3>(1.0F / 1024), 0);
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) ASSERT_EQ(encode<Half>(decode<Half>(bits)), bits);
}

TEST(HostData, FormatsElements) {
  EXPECT_EQ(format_element(DataType::kInt8, 0xfe), "-2");
  EXPECT_EQ(format_element(DataType::kUint64, ~uint64_t{0}), "18446744073709551615");
  EXPECT_EQ(format_element(DataType::kFloat, 0x3fc00000), "1.5");
  EXPECT_EQ(format_element(DataType::kBfloat16, 0xc020), "-2.5");
  EXPECT_EQ(format_element(DataType::kHalf, 0xfc00), "-inf");
  EXPECT_EQ(format_element(DataType::kFloat8E4M3, 0x7e), "448");
  EXPECT_EQ(format_element(DataType::kFloat8E4M3, 0x7f), "nan");
  EXPECT_EQ(format_element(DataType::kFloat8E5M2, 0x7b), "57344");
}

}  // namespace
}  // namespace diag
