#include "control/agent_server.hpp"

#include <netinet/in.h>

#include "base/clock.hpp"
#include "support/support.hpp"

namespace diag::control {
namespace {

TEST(AgentServer, AdmitsOnlyThoseWithTheToken) {
  bootstrap::Bootstrap bootstrap;
  bootstrap::open_coordinator_port(bootstrap, {"lo", INADDR_LOOPBACK, 8});
  AgentServer server(std::move(bootstrap.listener), bootstrap.coordinator_address, 2, 60);
  const auto greeting = [&](int rank) {
    return dump({{"rank", rank}, {"token", bootstrap.coordinator_address.token}}) + "\n";
  };
  for (const std::string& text : {std::string("GET / HTTP/1.1\r\n\r\n"),
                                  std::string(R"({"rank":0,"token":[1,2,3,4]})") + "\n",
                                  std::string(5000, '['), greeting(2), greeting(1) + "hello\n"}) {
    write_all(net::connect_to(INADDR_LOOPBACK, bootstrap.coordinator_address.port, 5).get(), text);
  }
  std::vector<AgentEvent> events;
  for (const double until_s = now_s() + 30; events.size() < 3 && now_s() < until_s;) {
    for (AgentEvent& event : server.take_events(0.1)) events.push_back(std::move(event));
  }
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0].type, AgentEvent::Type::kJoined);
  EXPECT_EQ(events[0].rank, 1);
  EXPECT_EQ(events[1].line, "hello");
  EXPECT_EQ(events[2].type, AgentEvent::Type::kClosed);
}

}  // namespace
}  // namespace diag::control
