#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "bootstrap/bootstrap.hpp"
#include "net/channel.hpp"

namespace diag::control {

struct AgentEvent {
  enum class Type {
    kJoined,
    kLine,
    // A rank ends in one of these, once.
    kLeft,    // it said goodbye
    kClosed,  // its connection ended without that
    kSilent,
    kAbsent,  // it did not join within the timeout
  };
  Type type;
  int rank;
  double time_s;
  std::string line;
};

// The coordinator's connections to all agents. A thread of its own keeps the heartbeats going, so
// that a long diagnosis or a slow disk is not taken for a death.
class AgentServer {
 public:
  AgentServer(Fd listener, const bootstrap::CoordinatorAddress& coordinator_address, int ranks,
              double timeout_s);
  // Dismisses the agents.
  ~AgentServer();

  void set_timeout(double timeout_s);
  // What the agents exit with, once they are dismissed.
  void set_exit_code(int code) { exit_code_ = code; }
  void send(int rank, const std::string& line);
  // Waits that long for the first.
  std::vector<AgentEvent> take_events(double wait_s);

 private:
  struct Peer {
    net::Channel channel;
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
  void drop(int fd, AgentEvent::Type why);

  Fd listener_;
  Fd epoll_;
  bootstrap::CoordinatorAddress coordinator_address_;
  std::mutex mutex_;
  std::condition_variable has_events_;
  double timeout_s_;
  double join_deadline_s_;
  double beat_s_ = 0;
  int exit_code_ = kExitIncomplete;
  std::map<int, Peer> peers_;  // by descriptor
  std::vector<int> fd_of_rank_;
  std::vector<AgentEvent> events_;
  std::jthread thread_;
};

}  // namespace diag::control
