#include <poll.h>

#include "base/text.hpp"
#include "launch/kubernetes/daemon_line.hpp"
#include "launch/kubernetes/kubernetes.hpp"
#include "launch/kubernetes/local_socket.hpp"
#include "launch/kubernetes/message.hpp"

namespace diag::launch {

int run_rsh_agent(const std::string& socket_path, const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) throw InputError("a host and a command line are needed");
  const auto line = parse_daemon_line(join({arguments.begin() + 1, arguments.end()}, " "));
  if (!line) throw InputError("a pod runs only the MPI daemon");

  net::Channel leader(connect_locally(socket_path));
  leader.send(
      dump({{"host", arguments[0]}, {"daemon", line->daemon}, {"arguments", line->arguments}}));
  // No deadline here: the launcher kills an mpirun that does not start, and this with it.
  while (leader.open()) {
    pollfd ready{leader.fd(), static_cast<short>(leader.has_unsent() ? POLLOUT : POLLIN), 0};
    poll(&ready, 1, -1);
    leader.flush();
    for (const Json& answer : receive_messages(leader, kLongestGreetingBytes)) {
      if (answer.contains("error")) {
        fmt::print(stderr, "{}: {}\n", arguments[0], printable(answer.value("error", "")));
      }
      return answer.at("exit");
    }
  }
  return kExitIncomplete;
}

}  // namespace diag::launch
