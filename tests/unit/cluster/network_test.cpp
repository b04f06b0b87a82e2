#include <netinet/in.h>

#include "base/clock.hpp"
#include "cluster/hub.hpp"
#include "support/support.hpp"

namespace diag {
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

TEST(Roll, KeepsTwoMachinesOfOneNameApart) {
  std::vector<Attendee> members = {{"x", {"", 1}}, {"x", {"", 2}}, {"y", {"", 3}}, {"y", {"", 3}}};
  tell_namesakes_apart(members);
  EXPECT_EQ(members[1].node, "x@0.0.0.2");
  EXPECT_EQ(members[3].node, "y");
}

TEST(Hub, AdmitsOnlyThoseWithTheToken) {
  Roll roll;
  invite(roll, {"lo", INADDR_LOOPBACK, 8});
  Hub hub(std::move(roll.listener), roll.invitation, 2, 60);
  const auto greeting = [&](int rank) {
    return dump({{"rank", rank}, {"token", roll.invitation.token}}) + "\n";
  };
  for (const std::string& text : {std::string("GET / HTTP/1.1\r\n\r\n"),
                                  std::string(R"({"rank":0,"token":[1,2,3,4]})") + "\n",
                                  std::string(5000, '['), greeting(2), greeting(1) + "hello\n"}) {
    write_all(connect_to(INADDR_LOOPBACK, roll.invitation.port, 5).get(), text);
  }
  std::vector<HubEvent> events;
  for (const double until_s = now_s() + 30; events.size() < 3 && now_s() < until_s;) {
    for (HubEvent& event : hub.take_events(0.1)) events.push_back(std::move(event));
  }
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0].type, HubEvent::Type::kJoined);
  EXPECT_EQ(events[0].rank, 1);
  EXPECT_EQ(events[1].line, "hello");
  EXPECT_EQ(events[2].type, HubEvent::Type::kClosed);
}

}  // namespace
}  // namespace diag
