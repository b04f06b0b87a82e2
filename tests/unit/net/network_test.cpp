#include "net/network.hpp"

#include "support/support.hpp"

namespace diag::net {
namespace {

TEST(ControlInterface, IsNeitherAContainerBridgeNorUnderTest) {
  const Interface lo{"lo", 0x7f000001, 8};
  const Interface docker{"docker0", 0xac110001, 16};
  const Interface rail{"rail0", 0x0a010001, 24};
  const Interface ib{"ib0", 0x0a020001, 24, false, true};
  const Interface eth{"eth0", 0x0a000001, 24};
  EXPECT_EQ(rank_for_control({lo, docker, rail, ib, eth}, {"rail0"})[0].name, "eth0");
  EXPECT_EQ(rank_for_control({lo, docker, rail}, {"rail0"})[0].name, "rail0");
  EXPECT_TRUE(eth.in("ib0,10.0.0.0/24"));
  EXPECT_FALSE(rail.in("rail,10.0.0.0/24"));
}

}  // namespace
}  // namespace diag::net
