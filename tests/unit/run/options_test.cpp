#include "run/options.hpp"

#include "run/steps/bench_table.hpp"
#include "support/support.hpp"

namespace diag::run {
namespace {

TEST(Sizes, AreReadAsNcclTestsReadsThem) {
  EXPECT_EQ(parse_size("8"), 8);
  EXPECT_EQ(parse_size("1k"), 1024);
  EXPECT_EQ(parse_size("1.5M"), 3 << 19);
  EXPECT_EQ(parse_size("8GB"), uint64_t{8} << 30);
  EXPECT_EQ(parse_size("2 MiB"), 2 << 20);
  for (const char* bad : {"", "-1", "1X", "M", "1,5M", "nan", "inf", "2000G", "1MM"}) {
    EXPECT_THROW(parse_size(bad), InputError) << bad;
  }
}

TEST(Sizes, GrowByAFactorOrAStep) {
  EXPECT_THAT(sweep_sizes({.min_bytes = 8, .max_bytes = 100, .step_factor = 3}),
              testing::ElementsAre(8, 24, 72));
  EXPECT_THAT(sweep_sizes({.min_bytes = 0, .max_bytes = 8, .step_bytes = 4}),
              testing::ElementsAre(0, 4, 8));
  EXPECT_THROW(sweep_sizes({.min_bytes = 0, .step_factor = 2}), InputError);
  EXPECT_THROW(sweep_sizes({.min_bytes = 0, .step_bytes = 1}), InputError);
}

TEST(Split, FollowsTheRulesOfNcclTests) {
  const auto colour_of_13 = [](const char* rule) {
    setenv("NCCL_TESTS_SPLIT", rule, 1);
    return split_colour(13);
  };
  EXPECT_EQ(colour_of_13("AND 0x7"), 5);
  EXPECT_EQ(colour_of_13("|0b10"), 15);
  EXPECT_EQ(colour_of_13("mod 4"), 1);
  EXPECT_EQ(colour_of_13("/ 4"), 3);
  EXPECT_THROW(colour_of_13("MOD 0"), InputError);
  EXPECT_THROW(colour_of_13("XOR 1"), InputError);
  setenv("NCCL_TESTS_SPLIT_MASK", "c", 1);
  EXPECT_EQ(split_colour(13), 12);
  unsetenv("NCCL_TESTS_SPLIT_MASK");
  unsetenv("NCCL_TESTS_SPLIT");
}

TEST(Limits, LetInfinibandReportFirstAndCudaStartSlowly) {
  EXPECT_GT(limits_for({}, BackendKind::kNccl, 16).timeout_s, 30);
  EXPECT_GE(limits_for({.timeout_s = 3}, BackendKind::kNccl, 16).setup_timeout_s, 60);
}

TEST(BenchTable, HasTheColumnsOfNcclTests) {
  Measurement one{
      .collective = "all_reduce", .bytes = 1024, .count = 256, .type = "float", .op = "sum"};
  one.time_us = 12345.678;
  one.algbw = 123.456;
  one.busbw = 0.0237;
  Measurement checked = one;
  checked.wrong = 0;
  EXPECT_EQ(table_row(checked, one),
            "        1024           256     float     sum      -1  12345.7  123.46  0.0237       0"
            "  12345.7  123.46  0.0237     N/A\n");
}

}  // namespace
}  // namespace diag::run
