#include "standin/core/comm.hpp"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <numeric>

#include "standin/core/log.hpp"

namespace standin {

bool Comm::same_node(int a, int b) const { return member(a).node == member(b).node; }

bool Comm::over_network(int a, int b) const {
  return !same_node(a, b) && !(member(a).mnnvl && member(b).mnnvl);
}

bool Comm::one_domain() const {
  for (int peer = 0; peer < ranks; ++peer) {
    if (over_network(0, peer)) return false;
  }
  return true;
}

std::vector<int> Comm::everyone() const {
  std::vector<int> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Situation Comm::situation(const std::vector<int>& peers, std::optional<uint64_t> bytes) const {
  Situation now{.gpu = device, .version = flavour.version, .bytes = bytes};
  bool network = false;
  for (const int peer : peers) {
    if (!same_node(rank, peer)) now.peers.insert(member(peer).node.data());
    network = network || over_network(rank, peer);
  }
  if (network) now.nics = nics();
  return now;
}

int Comm::start(const std::function<int()>& work) {
  if (setting("NCCL_COMM_BLOCKING") != "0") return work();
  deferred = work;
  polls_left = 3;
  return kInProgress;
}

void Comm::ring(int whom) const {
  ++member(whom).doorbell;
  syscall(SYS_futex, &member(whom).doorbell, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

void Comm::sleep_until(const std::function<bool()>& ready, bool watch_peers) {
  for (;;) {
    const uint32_t rung = member(rank).doorbell;
    if (aborted) throw Aborted();
    if (ready()) return;
    const timespec patience{.tv_nsec = 200'000'000};
    if (syscall(SYS_futex, &member(rank).doorbell, FUTEX_WAIT, rung, &patience, nullptr, 0) == 0) {
      continue;
    }
    // Only a peer across the network is seen to die.
    for (int peer = 0; watch_peers && peer < ranks; ++peer) {
      if (!over_network(rank, peer) || member(peer).left || kill(member(peer).pid, 0) == 0)
        continue;
      fail_in_proxy(kRemoteError, fmt::format("socketProgress: Connection closed by remote peer "
                                              "{}<40000>",
                                              member(peer).node.data()));
    }
  }
}

void Comm::meet() {
  const uint64_t all_here = ++host_meetings * ranks;
  if (++meeting->host_arrivals == all_here) {
    for (int peer = 0; peer < ranks; ++peer) ring(peer);
  }
  sleep_until([&] { return meeting->host_arrivals >= all_here; }, false);
}

void Comm::stall() {
  for (;;) sleep_until([] { return false; }, false);
}

// The kernel goes on waiting. 2.18 and 2.26.2 to 2.27.7 lose the error, and only print it.
void Comm::fail_in_proxy(int code, const std::string& warning) {
  warn(code, warning, "transport/net_ib.cc:2451");
  const int version = flavour.version;
  if (version >= 21903 && (version < 22602 || version >= 22803)) state = code;
  stall();
}

}  // namespace standin
