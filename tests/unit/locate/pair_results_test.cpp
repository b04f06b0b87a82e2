#include "locate/evidence/pair_results.hpp"

#include "support/support.hpp"

namespace diag::locate {
namespace {

// Readings of a lab run in which one alltoall was too short to be true.
TEST(PairResults, OneHighReadingDoesNotSetTheHealthyRate) {
  PairResults pair_results(std::vector<Endpoint>(8), 0.6);
  std::vector<PairResult> readings;
  for (const double busbw : {11.2, 11.0, 14.2, 10.2, 12.6, 12.8, 21.8}) {
    const int endpoint = static_cast<int>(readings.size());
    readings.push_back({.pair = {endpoint, endpoint + 1}, .busbw = std::array{busbw, busbw}});
  }
  pair_results.add_round(Load::kSurvey, readings);
  pair_results.grade();
  EXPECT_DOUBLE_EQ(pair_results.established(0)->busbw, 12.6);
}

}  // namespace
}  // namespace diag::locate
