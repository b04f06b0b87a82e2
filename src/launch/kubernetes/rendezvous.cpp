#include "launch/kubernetes/rendezvous.hpp"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "net/network.hpp"

namespace diag::launch {
namespace {

// A real pod greets at once, and dials again if it is dropped.
constexpr double kGreetingTimeoutS = 10;
constexpr size_t kMostStrangers = 256;
constexpr int kAcceptsAtOnce = 32;
constexpr double kHeartbeatS = 5;
constexpr int kExitNoConnection = 255;  // as from ssh

Fd listen_as_pod(const Pod& pod) {
  in_addr address{};
  if (inet_pton(AF_INET, pod.address.c_str(), &address) != 1) {
    throw InputError("NCCL_DIAG_POD_IP is not an IPv4 address: " + pod.address);
  }
  return net::listen_on(ntohl(address.s_addr), pod.port);
}

void turn_away(net::Channel& agent, const std::string& error) {
  agent.send(dump({{"exit", kExitNoConnection}, {"error", error}}));
}

}  // namespace

Rendezvous::Rendezvous(Pod self)
    : self_(std::move(self)),
      listener_(listen_as_pod(self_)),
      thread_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          wait_for_input();
          const std::lock_guard lock(mutex_);
          serve();
        }
      }) {}

uint16_t Rendezvous::port() const { return net::port_of(listener_); }

std::vector<JoinedPod> Rendezvous::pods() const {
  const std::lock_guard lock(mutex_);
  std::vector<JoinedPod> pods{{0, self_.name, self_.node}};
  for (const auto& entry : followers_) pods.push_back(entry.second.pod);
  return pods;
}

void Rendezvous::close_joining() {
  const std::lock_guard lock(mutex_);
  joining_closed_ = true;
}

// Needs no lock: only this thread changes the channels.
void Rendezvous::wait_for_input() {
  // A flood of strangers must not take a core from the ranks.
  sleep_s(0.002);
  std::vector<pollfd> fds{{listener_.get(), POLLIN, 0}, {agent_listener_.fd(), POLLIN, 0}};
  const auto watch = [&](const net::Channel& channel) {
    fds.push_back({channel.fd(), static_cast<short>(POLLIN | (channel.has_unsent() * POLLOUT)), 0});
  };
  for (const Caller& stranger : strangers_) watch(stranger.channel);
  for (const Caller& agent : agents_) watch(agent.channel);
  for (const auto& entry : followers_) {
    if (entry.second.channel) watch(*entry.second.channel);
  }
  poll(fds.data(), fds.size(), 100);
}

void Rendezvous::serve() {
  const auto serve_callers = [this](int listener, std::list<Caller>& callers, auto hear) {
    for (int i = 0; i < kAcceptsAtOnce; ++i) {
      Fd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
      if (!connection) break;
      callers.push_back({net::Channel(std::move(connection)), now_s()});
    }
    callers.remove_if([&](Caller& caller) {
      try {
        return (this->*hear)(caller) || !caller.channel.open();
      } catch (const std::exception&) {
        return true;
      }
    });
  };
  serve_callers(listener_.get(), strangers_, &Rendezvous::hear_stranger);
  while (strangers_.size() > kMostStrangers) strangers_.pop_front();
  serve_callers(agent_listener_.fd(), agents_, &Rendezvous::hear_agent);

  const bool beat = now_s() >= next_heartbeat_s_;
  if (beat) next_heartbeat_s_ = now_s() + kHeartbeatS;
  for (auto& entry : followers_) {
    Follower& follower = entry.second;
    if (!follower.channel) continue;
    try {
      if (beat && !follower.channel->has_unsent()) follower.channel->send("{}");
      hear_follower(follower);
      if (follower.channel->open()) continue;
    } catch (const std::exception& error) {
      fmt::print(stderr, "nccl-diag: pod {}: {}\n", entry.first, printable(error.what()));
    }
    follower.channel.reset();
    if (follower.agent) turn_away(*follower.agent, "the pod has gone");
    follower.agent.reset();
  }
}

bool Rendezvous::hear_stranger(Caller& stranger) {
  const auto messages = receive_messages(stranger.channel, kLongestGreetingBytes);
  if (messages.empty()) return now_s() > stranger.since_s + kGreetingTimeoutS;
  const Json& greeting = messages[0];
  if (!has_proof(greeting, self_.follower_proof())) return true;

  const JoinedPod pod{greeting.at("index"), greeting.at("pod"), greeting.at("node")};
  const auto known = followers_.find(pod.index);
  Json answer = {{"proof", self_.leader_proof()}};
  if (pod.index < 1 || pod.index >= self_.count) {
    answer["refused"] = fmt::format("pod 0 expects {} pods (NCCL_DIAG_PODS)", self_.count);
  } else if (joining_closed_) {
    answer["refused"] = "the run began without this pod";
  } else if (known != followers_.end() && known->second.channel &&
             known->second.pod.name != pod.name) {
    answer["refused"] = "another pod has this index";
  }
  stranger.channel.send(dump(answer));
  if (!answer.contains("refused")) followers_[pod.index] = {pod, std::move(stranger.channel)};
  return true;
}

bool Rendezvous::hear_agent(Caller& agent) {
  auto messages = receive_messages(agent.channel, kLongestMessageBytes);
  if (messages.empty()) return false;
  Json& request = messages[0];
  const std::string host = request.at("host");
  const auto index = parse_number<int>(host.substr(host.rfind('-') + 1));
  const auto found = followers_.find(index.value_or(0));
  if (found == followers_.end() || host != self_.host_of(found->first)) {
    turn_away(agent.channel, "not a pod of this Job");
  } else if (Follower& follower = found->second; !follower.channel) {
    turn_away(agent.channel, "the pod has gone");
  } else {
    request["start"] = ++follower.starts;
    follower.channel->send(dump(request));
    follower.agent = std::move(agent.channel);
  }
  return true;
}

void Rendezvous::hear_follower(Follower& follower) {
  follower.channel->flush();
  for (const Json& message : receive_messages(*follower.channel, kLongestGreetingBytes)) {
    if (message.contains("terminated")) follower.pod.terminated = true;
    // A pod that was frozen may answer for an mpirun that has since been given up.
    if (follower.agent && message.value("start", 0) == follower.starts) {
      follower.agent->send(dump(message));
      follower.agent.reset();
    }
  }
}

}  // namespace diag::launch
