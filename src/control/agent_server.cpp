#include "control/agent_server.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/clock.hpp"
#include "control/lines.hpp"

namespace diag::control {
namespace {

constexpr size_t kGreetingBytes = 256;

}  // namespace

AgentServer::AgentServer(Fd listener, const bootstrap::CoordinatorAddress& coordinator_address,
                         int ranks, double timeout_s)
    : listener_(std::move(listener)),
      epoll_(check_errno(epoll_create1(EPOLL_CLOEXEC), "epoll")),
      coordinator_address_(coordinator_address),
      timeout_s_(timeout_s),
      join_deadline_s_(now_s() + timeout_s),
      fd_of_rank_(ranks, kAbsent) {
  watch(listener_.get());
  thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
}

AgentServer::~AgentServer() {
  const std::string dismissal = fmt::format("{}{}", kDismissalLine, exit_code_);
  for (size_t rank = 0; rank < fd_of_rank_.size(); ++rank) send(rank, dismissal);
  // Closing over unread heartbeats resets the connection, which could overtake the goodbye.
  for (const double deadline_s = now_s() + 0.3; now_s() < deadline_s; sleep_s(0.005)) {
    const std::lock_guard lock(mutex_);
    if (peers_.empty()) break;
  }
}

void AgentServer::set_timeout(double timeout_s) {
  const std::lock_guard lock(mutex_);
  timeout_s_ = timeout_s;
  beat_s_ = 0;
  for (auto& [fd, peer] : peers_) peer.heard_s = now_s();
}

void AgentServer::send(int rank, const std::string& line) {
  const std::lock_guard lock(mutex_);
  if (fd_of_rank_[rank] >= 0) peers_.at(fd_of_rank_[rank]).channel.send(line);
}

std::vector<AgentEvent> AgentServer::take_events(double wait_s) {
  std::unique_lock lock(mutex_);
  has_events_.wait_for(lock, std::chrono::duration<double>(wait_s),
                       [&] { return !events_.empty(); });
  return std::exchange(events_, {});
}

void AgentServer::serve(const std::stop_token& stop) {
  std::vector<epoll_event> ready(fd_of_rank_.size() + 1);
  double awake_s = now_s();
  while (!stop.stop_requested()) {
    const int count = epoll_wait(epoll_.get(), ready.data(), static_cast<int>(ready.size()), 25);
    const std::lock_guard lock(mutex_);
    if (const double paused_s = now_s() - awake_s; paused_s > 0.025 + timeout_s_ / 4) {
      // This process did not run, so nobody could be heard.
      for (auto& [fd, peer] : peers_) peer.heard_s += paused_s;
      join_deadline_s_ += paused_s;
    }
    awake_s = now_s();
    for (int i = 0; i < count; ++i) {
      const int fd = ready[i].data.fd;
      fd == listener_.get() ? admit() : read_from(fd);
    }
    if (now_s() - beat_s_ > beat_interval_s(timeout_s_)) beat_and_check();
    if (!events_.empty()) has_events_.notify_one();
  }
}

void AgentServer::watch(int fd) {
  // Edge-triggered, so that waiting to write costs nothing while there is nothing to write.
  epoll_event event{EPOLLIN | EPOLLOUT | EPOLLET, {.fd = fd}};
  check_errno(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void AgentServer::admit() {
  for (int fd = 0; (fd = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    peers_.emplace(fd, Peer{net::Channel(Fd(fd)), now_s()});
    watch(fd);
  }
}

void AgentServer::read_from(int fd) {
  const auto found = peers_.find(fd);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  peer.channel.flush();
  // To the very end, since no further edge will announce what is left.
  for (bool more = true; more;) {
    const size_t before_bytes = peer.channel.unread_bytes();
    auto lines = peer.channel.receive();
    more = !lines.empty() || peer.channel.unread_bytes() != before_bytes;
    for (std::string& line : lines) {
      if (peer.rank < 0) {
        if (!greet(peer, line)) return drop(fd, AgentEvent::Type::kClosed);
      } else if (line == kByeLine) {
        return drop(fd, AgentEvent::Type::kLeft);
      } else if (!line.empty()) {
        events_.push_back({AgentEvent::Type::kLine, peer.rank, now_s(), std::move(line)});
      }
      peer.heard_s = now_s();
    }
    if (!peer.channel.open() || (peer.rank < 0 && peer.channel.unread_bytes() > kGreetingBytes)) {
      return drop(fd, AgentEvent::Type::kClosed);
    }
  }
}

bool AgentServer::greet(Peer& peer, const std::string& line) {
  if (line.size() > kGreetingBytes) return false;
  const Json greeting = Json::parse(line, nullptr, false);
  if (!greeting.is_object() ||
      greeting.value("token", Json()) != Json(coordinator_address_.token)) {
    return false;
  }
  const Json rank = greeting.value("rank", Json());
  if (!rank.is_number_unsigned() || rank.get<size_t>() >= fd_of_rank_.size()) return false;
  if (fd_of_rank_[rank.get<size_t>()] != kAbsent) return false;
  peer.rank = rank.get<int>();
  fd_of_rank_[peer.rank] = peer.channel.fd();
  peer.channel.send(fmt::format("{}{}", kBeatLine, timeout_s_));
  events_.push_back({AgentEvent::Type::kJoined, peer.rank, now_s()});
  return true;
}

void AgentServer::beat_and_check() {
  beat_s_ = now_s();
  const std::string beat = fmt::format("{}{}", kBeatLine, timeout_s_);
  std::vector<int> silent;
  for (auto& [fd, peer] : peers_) {
    if (beat_s_ - peer.heard_s > timeout_s_) silent.push_back(fd);
    if (peer.rank >= 0) peer.channel.send(beat);
  }
  for (const int fd : silent) drop(fd, AgentEvent::Type::kSilent);
  for (size_t rank = 0; beat_s_ > join_deadline_s_ && rank < fd_of_rank_.size(); ++rank) {
    if (fd_of_rank_[rank] != kAbsent) continue;
    fd_of_rank_[rank] = kEnded;
    events_.push_back({AgentEvent::Type::kAbsent, static_cast<int>(rank), beat_s_});
  }
}

void AgentServer::drop(int fd, AgentEvent::Type why) {
  if (const int rank = peers_.at(fd).rank; rank >= 0) {
    fd_of_rank_[rank] = kEnded;
    events_.push_back({why, rank, now_s()});
  }
  // A child between fork and exec shares the descriptor, so closing alone may not remove it.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  peers_.erase(fd);
}

}  // namespace diag::control
