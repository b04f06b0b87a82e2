#include <poll.h>

#include "base/text.hpp"
#include "kubernetes/daemon_line.hpp"
#include "kubernetes/kubernetes.hpp"
#include "kubernetes/local_socket.hpp"
#include "kubernetes/message.hpp"

namespace diag {

int run_rsh_agent(const std::string& socket_path, const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) throw InputError("a host and a command line are needed");
  const auto line = parse_daemon_line(join({arguments.begin() + 1, arguments.end()}, " "));
  if (!line) throw InputError("a pod runs only the MPI daemon");

  Channel leader(connect_locally(socket_path));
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

}  // namespace diag
