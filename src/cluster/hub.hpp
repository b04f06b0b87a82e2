#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "cluster/channel.hpp"
#include "cluster/roll.hpp"

namespace diag {

struct HubEvent {
  enum class Type {
    kJoined,
    kLine,
    // A rank ends in one of these, once.
    kLeft,    // it said goodbye
    kClosed,  // its connection ended without that
    kSilent,
  };
  Type type;
  int rank;
  double time_s;
  std::string line;
};

// The coordinator's connections to all agents. A thread of its own keeps the heartbeats going, so
// that a long diagnosis or a slow disk is not taken for a death.
class Hub {
 public:
  // A rank that has not joined within the timeout counts as silent.
  Hub(Fd listener, const Invitation& invitation, int ranks, double timeout_s);
  // Dismisses the agents.
  ~Hub();

  void set_timeout(double timeout_s);
  void send(int rank, const std::string& line);
  // Waits that long for the first.
  std::vector<HubEvent> take_events(double wait_s);

 private:
  struct Peer {
    Channel channel;
    double heard_s;
    int rank = -1;  // until it has shown the token
  };
  static constexpr int kAbsent = -1;
  static constexpr int kEnded = -2;

  void serve(const std::stop_token& stop);
  void watch(int fd);
  void admit();
  void read_from(int fd);
  bool greet(Peer& peer, const std::string& line);
  void beat_and_check();
  void drop(int fd, HubEvent::Type why);

  Fd listener_;
  Fd epoll_;
  Invitation invitation_;
  std::mutex mutex_;
  std::condition_variable has_events_;
  double timeout_s_;
  double join_deadline_s_;
  double beat_s_ = 0;
  std::map<int, Peer> peers_;  // by descriptor
  std::vector<int> fd_of_rank_;
  std::vector<HubEvent> events_;
  std::jthread thread_;
};

}  // namespace diag
