#include "diagnose/ledger.hpp"

#include "support/support.hpp"

namespace diag::locate {
namespace {

// Readings of a lab run in which one alltoall was too short to be true.
TEST(Ledger, OneHighReadingDoesNotSetTheHealthyRate) {
  Ledger ledger(std::vector<End>(8), 0.6);
  std::vector<Reading> readings;
  for (const double busbw : {11.2, 11.0, 14.2, 10.2, 12.6, 12.8, 21.8}) {
    const int end = static_cast<int>(readings.size());
    readings.push_back({.pair = {end, end + 1}, .busbw = std::array{busbw, busbw}});
  }
  ledger.add_round(Load::kSurvey, readings);
  ledger.grade();
  EXPECT_DOUBLE_EQ(ledger.established(0)->busbw, 12.6);
}

}  // namespace
}  // namespace diag::locate
