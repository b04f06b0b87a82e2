#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "launch/kubernetes/local_socket.hpp"
#include "launch/kubernetes/message.hpp"
#include "launch/kubernetes/pod.hpp"

namespace diag::launch {

struct JoinedPod {
  int index = 0;
  std::string name;
  std::string node;
  bool terminated = false;  // it said that Kubernetes had told it to stop
};

// Pod 0's side. Its thread admits the Job's other pods, and passes mpirun's daemon lines to them.
// The pods end when it is destroyed.
class Rendezvous {
 public:
  explicit Rendezvous(Pod self);
  uint16_t port() const;
  std::string agent_socket() const { return agent_listener_.path(); }

  // By index, with pod 0, and with those that have since been lost.
  std::vector<JoinedPod> pods() const;
  // Pods that come later are refused.
  void close_joining();

 private:
  struct Caller {
    net::Channel channel;
    double since_s = 0;
  };
  struct Follower {
    JoinedPod pod;
    std::optional<net::Channel> channel;
    std::optional<net::Channel> agent;  // the one that waits for this pod's daemon
    int starts = 0;
  };

  void wait_for_input();
  void serve();
  // These return whether the caller has been dealt with. They throw on a bad message.
  bool hear_stranger(Caller& stranger);
  bool hear_agent(Caller& agent);
  void hear_follower(Follower& follower);

  const Pod self_;
  const Fd listener_;
  const LocalListener agent_listener_;
  mutable std::mutex mutex_;
  std::list<Caller> strangers_;
  std::list<Caller> agents_;
  std::map<int, Follower> followers_;
  bool joining_closed_ = false;
  double next_heartbeat_s_ = 0;
  std::jthread thread_;  // last, so that it stops first
};

}  // namespace diag::launch
