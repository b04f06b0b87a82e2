#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <future>

#include "base/clock.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "launch/kubernetes/follower.hpp"
#include "launch/kubernetes/kubernetes.hpp"
#include "launch/kubernetes/rendezvous.hpp"
#include "net/network.hpp"
#include "support/support.hpp"

namespace diag::launch {
namespace {

using testing::HasSubstr;

constexpr FollowerTimes kQuick{.first_lookup_s = 0, .retry_s = 0.02, .silence_s = 30};

template <class Condition>
bool eventually(Condition condition) {
  for (const double end_s = now_s() + 30; now_s() < end_s; sleep_s(0.005)) {
    if (condition()) return true;
  }
  return false;
}

// Null if the other side hangs up first. Heartbeats are skipped.
Json next_message(net::Channel& channel) {
  Json next;
  EXPECT_TRUE(eventually([&] {
    channel.flush();
    for (const Json& message : receive_messages(channel, kLongestMessageBytes)) {
      if (next.is_null() && !message.empty()) next = message;
    }
    return !next.is_null() || !channel.open();
  }));
  return next;
}

net::Channel accept_from(const Fd& listener) {
  Fd connection;
  EXPECT_TRUE(eventually([&] {
    connection = Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return static_cast<bool>(connection);
  }));
  return net::Channel(std::move(connection));
}

// A Job of three pods on loopback. Its `orted` records its arguments, and leaves a child behind.
class PodProtocol : public testing::Test {
 protected:
  PodProtocol() {
    const std::string orted = dir.write("orted", R"sh(#!/bin/sh
cd "$(dirname "$0")"
printf '%s\n' "$@" >arguments
sleep 600 &
echo $! >child
exit 7
)sh");
    std::filesystem::permissions(orted, std::filesystem::perms::owner_all);
    setenv("PATH", (dir.path().string() + ":" + path_).c_str(), 1);
    rendezvous.emplace(pod(0));
    port = rendezvous->port();
  }
  ~PodProtocol() override {
    rendezvous.reset();
    setenv("PATH", path_.c_str(), 1);
  }

  Pod pod(int index) const {
    return {.index = index,
            .count = 3,
            .name = fmt::format("job-{}-abcde", index),
            .node = fmt::format("node{}", index),
            .address = "127.0.0.1",
            .job = "job",
            .job_uid = "0d9f6c1e-7a52-4b8e-9c33-5e1f0a2b7d64",
            .leader = "127.0.0.1",
            .port = port,
            .start_timeout_s = 30};
  }

  void start_follower(const Pod& self, const FollowerTimes& times = kQuick) {
    follower = std::async(std::launch::async, [=] { return follow(self, times); });
  }

  bool joined(size_t count) {
    return eventually([&] { return rendezvous->pods().size() == count; });
  }

  net::Channel dial() const { return net::Channel(net::connect_to(INADDR_LOOPBACK, port, 5)); }

  net::Channel greet(int index, const std::string& name = "by-hand") const {
    net::Channel channel = dial();
    channel.send(
        dump({{"proof", pod(0).follower_proof()}, {"index", index}, {"pod", name}, {"node", "n"}}));
    return channel;
  }

  int rsh(const std::vector<std::string>& arguments) {
    return run_rsh_agent(rendezvous->agent_socket(), arguments);
  }

  pid_t child() const { return std::stoi(read_text(dir / "child", 100)); }

  test::TempDir dir;
  uint16_t port = 0;
  std::future<int> follower;
  std::optional<Rendezvous> rendezvous;

 private:
  const std::string path_ = get_env("PATH").value_or("/bin");
};

TEST_F(PodProtocol, APodRunsOneDaemonAfterAnotherAndLeavesNothingBehind) {
  start_follower(pod(2));
  ASSERT_TRUE(joined(2));
  EXPECT_EQ(rendezvous->pods()[1].node, "node2");

  EXPECT_EQ(rsh({"job-2", " orted", "-mca", "uri", "\"1.0;tcp://x\"", "\"$(id)\""}), 7);
  EXPECT_EQ(read_text(dir / "arguments", 100), "-mca\nuri\n1.0;tcp://x\n$(id)\n");
  const pid_t first = child();
  EXPECT_EQ(kill(first, 0), 0);

  EXPECT_EQ(rsh({"job-2", "orted", "again"}), 7);
  EXPECT_EQ(kill(first, 0), -1);

  rendezvous.reset();
  EXPECT_EQ(follower.get(), 0);
  EXPECT_EQ(kill(child(), 0), -1);
}

TEST_F(PodProtocol, APodReapsItsOrphans) {
  start_follower(pod(1));
  ASSERT_TRUE(joined(2));
  ASSERT_EQ(rsh({"job-1", "orted"}), 7);
  ASSERT_EQ(kill(child(), SIGKILL), 0);
  EXPECT_TRUE(eventually([&] { return kill(child(), 0) == -1; }));
}

TEST_F(PodProtocol, StrayInputIsDroppedAndHarmsNothing) {
  const std::string proof = R"({"proof":")" + pod(0).follower_proof() + "\"";
  for (const std::string& stray :
       {std::string("GET / HTTP/1.1\r\n\r"), std::string("\0\xff\xfe", 3), std::string("[]"),
        std::string(2000, '['), std::string(8 << 20, 'x'), std::string(R"({"proof":5})"),
        std::string(R"({"proof":"","index":1,"pod":"p","node":"n"})"), proof + "}",
        proof + R"(,"index":"one","pod":"p","node":"n"})"}) {
    net::Channel stranger = dial();
    stranger.send(stray);
    EXPECT_EQ(next_message(stranger), nullptr) << printable(stray.substr(0, 60));
  }
  std::vector<net::Channel> silent;
  silent.reserve(300);
  for (int i = 0; i < 300; ++i) silent.push_back(dial());
  EXPECT_EQ(next_message(silent[0]), nullptr);

  start_follower(pod(1));
  ASSERT_TRUE(joined(2));
  EXPECT_EQ(rsh({"job-1", "orted"}), 7);
}

TEST_F(PodProtocol, APodOfAnotherJobIsNotAdmitted) {
  Pod other = pod(1);
  other.job_uid = "11111111-2222-4333-8444-555555555555";
  other.start_timeout_s = 0.3;
  EXPECT_EQ(follow(other, kQuick), kExitFollowerFailed);
  EXPECT_EQ(rendezvous->pods().size(), 1);
}

TEST_F(PodProtocol, ASurplusOrLatePodIsToldWhy) {
  net::Channel first = greet(1);
  EXPECT_FALSE(next_message(first).contains("refused"));
  net::Channel twin = greet(1, "twin");
  EXPECT_THAT(next_message(twin).value("refused", ""), HasSubstr("another pod"));
  net::Channel surplus = greet(3);
  EXPECT_THAT(next_message(surplus).value("refused", ""), HasSubstr("expects 3 pods"));
  rendezvous->close_joining();
  EXPECT_EQ(follow(pod(2), kQuick), kExitFollowerFailed);
  EXPECT_EQ(rendezvous->pods().size(), 2);
}

TEST_F(PodProtocol, TheAgentFailsAtOnceForAPodThatHasGone) {
  std::optional<net::Channel> gone = greet(1);
  next_message(*gone);
  auto waiting = std::async(std::launch::async, [&] { return rsh({"job-1", "orted"}); });
  EXPECT_EQ(next_message(*gone)["daemon"], "orted");
  gone.reset();
  EXPECT_EQ(waiting.get(), 255);
  EXPECT_EQ(rsh({"job-1", "orted"}), 255);
  EXPECT_EQ(rsh({"elsewhere", "orted"}), 255);
  EXPECT_THROW(rsh({"job-1", "sh", "-c", "orted"}), InputError);
}

TEST_F(PodProtocol, APodObeysNoOneWhoOnlyRepeatsItsGreeting) {
  const Fd listener = net::listen_on(INADDR_LOOPBACK);
  Pod self = pod(1);
  self.port = net::port_of(listener);
  self.start_timeout_s = 0;
  start_follower(self);
  net::Channel impostor = accept_from(listener);
  const Json greeting = next_message(impostor);
  EXPECT_FALSE(contains(dump(greeting), self.leader_proof()));
  impostor.send(dump({{"proof", greeting["proof"]}}) + "\n" +
                R"({"start":1,"daemon":"orted","arguments":[]})");
  EXPECT_EQ(follower.get(), kExitFollowerFailed);
  EXPECT_FALSE(std::filesystem::exists(dir / "arguments"));
}

TEST_F(PodProtocol, APodRunsOnlyTheDaemonAndGivesUpOnASilentLeader) {
  const Fd listener = net::listen_on(INADDR_LOOPBACK);
  Pod self = pod(1);
  self.port = net::port_of(listener);
  start_follower(self, {.first_lookup_s = 0, .silence_s = 0.3});
  net::Channel leader = accept_from(listener);
  next_message(leader);
  leader.send(dump({{"proof", self.leader_proof()}}) + "\n" +
              dump({{"start", 1}, {"daemon", dir / "orted"}, {"arguments", Json::array()}}));
  EXPECT_EQ(next_message(leader)["exit"], 126);
  EXPECT_EQ(follower.get(), kExitFollowerFailed);
  EXPECT_FALSE(std::filesystem::exists(dir / "arguments"));
}

TEST_F(PodProtocol, APodThatIsToldToStopSaysSo) {
  // In a process of its own, since the signal's flag stays set.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto stop_a_pod = [&] {
    catch_interrupts();
    start_follower(pod(1));
    joined(2);
    rsh({"job-1", "orted"});
    std::raise(SIGTERM);
    const bool said =
        follower.get() == 0 && eventually([&] { return rendezvous->pods().back().terminated; });
    rendezvous.reset();
    std::filesystem::remove_all(dir.path());
    std::_Exit(said ? 0 : 1);
  };
  EXPECT_EXIT(stop_a_pod(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace diag::launch
