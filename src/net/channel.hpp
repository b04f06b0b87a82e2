#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace diag::net {

// Lines over a socket. Nothing here blocks, so a frozen peer cannot stop its owner.
class Channel {
 public:
  explicit Channel(Fd socket);
  int fd() const { return socket_.get(); }
  bool open() const { return open_; }
  size_t unread_bytes() const { return incoming_.size(); }
  bool has_unsent() const { return !outgoing_.empty(); }

  void send(const std::string& line);
  void flush();
  std::vector<std::string> receive();

 private:
  Fd socket_;
  std::string incoming_;
  std::string outgoing_;
  bool open_ = true;
};

// Both ends block.
std::pair<Fd, Fd> socket_pair();

}  // namespace diag::net
