#include "net/channel.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "base/process.hpp"

namespace diag::net {

Channel::Channel(Fd socket) : socket_(std::move(socket)) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  const int on = 1;
  setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

void Channel::send(const std::string& line) {
  outgoing_ += line;
  outgoing_ += '\n';
  flush();
}

void Channel::flush() {
  if (outgoing_.empty()) return;
  const ssize_t sent = ::send(fd(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    outgoing_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    outgoing_.clear();  // receive() will report the end
  }
}

std::vector<std::string> Channel::receive() {
  open_ = open_ && read_available(fd(), incoming_);
  return take_lines(incoming_);
}

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{};
  check_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace diag::net
