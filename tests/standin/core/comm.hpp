#pragma once

#include <functional>
#include <list>

#include "standin/core/collectives.hpp"
#include "standin/core/config.hpp"
#include "standin/core/meeting.hpp"
#include "standin/core/stream.hpp"

namespace standin {

// Unwinds a stream's work when its communicator is aborted.
struct Aborted {};

struct Registration {
  Range range;
  bool is_window;
  void* handle;
};

// What the faults do to one operation of one rank.
struct Conditions {
  Rates rates;  // of each NIC
  std::set<std::string> nics;
  bool corrupts_sent = false;
  bool corrupts_received = false;
};

struct Comm : std::enable_shared_from_this<Comm> {
  Flavour flavour{};
  int rank = 0;
  int ranks = 0;
  int device = 0;
  std::shared_ptr<SharedMemory> memory;
  Meeting* meeting = nullptr;

  std::atomic<int> state = kSuccess;
  std::atomic<bool> aborted = false;
  std::atomic<int> unfinished = 0;
  bool finalized = false;
  // Under NCCL_COMM_BLOCKING=0, a call's work happens only after some polls.
  std::function<int()> deferred;
  int polls_left = 0;

  std::list<Registration> registrations;
  std::set<std::string> connected;
  uint64_t host_meetings = 0;
  // Used by the stream's thread only.
  uint64_t collectives = 0;
  std::map<uint64_t, SharedMemory> mapped;  // by inode

  Member& member(int of) const { return meeting->members[of]; }
  bool same_node(int a, int b) const;
  bool over_network(int a, int b) const;
  bool one_domain() const;
  Situation situation(const std::vector<int>& peers, std::optional<uint64_t> bytes) const;
  std::vector<int> everyone() const;

  // comm.cpp
  int start(const std::function<int()>& work);
  void ring(int whom) const;
  void sleep_until(const std::function<bool()>& ready, bool watch_peers = true);
  void meet();
  [[noreturn]] void stall();
  [[noreturn]] void fail_in_proxy(int code, const std::string& warning);

  // traffic.cpp
  int check_type(int type, bool reduces) const;
  int check_range(const void* data, uint64_t bytes, Range& range) const;
  int launch(Stream* stream, Stream::Work work);
  Conditions apply_faults(const Situation& situation, Stream& stream);
  char* reach(const RemoteRange& range);

  // network.cpp
  std::set<std::string> nics() const;
  // At first use. Connection 0 serves collectives, and 1 transfers.
  int connect(int peer, bool sends, int connection);
  int connect_ring();
  void log_network_channels(int peer, bool sends, int connection, const std::string& ends) const;
};

// kSuccess if the handle is a live communicator that may be given work.
int check_ready(Comm* comm);
double latency_s(bool network);
RemoteRange remote(const Range& range);
void corrupt(char* data, uint64_t bytes);

}  // namespace standin
