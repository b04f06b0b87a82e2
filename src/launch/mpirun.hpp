#pragma once

#include <csignal>

#include "launch/launch.hpp"

namespace diag::launch {

// One running mpirun, of Open MPI 4.1 or 5.
class Mpirun {
 public:
  // This program on every slot of every host. `for_ranks` is added to their environment.
  static std::unique_ptr<Mpirun> start_ranks(const std::vector<HostEntry>& hosts,
                                             const Placement& placement,
                                             const std::vector<std::string>& arguments,
                                             const Environment& for_ranks);
  // This program once on each host, as rank i on the i-th.
  static std::unique_ptr<Mpirun> start_on_each(const std::vector<HostEntry>& hosts,
                                               const Placement& placement,
                                               const std::vector<std::string>& arguments);
  Mpirun(const std::vector<HostEntry>& hosts, const Placement& placement,
         const std::vector<std::string>& applications, const Environment& environment);

  struct Output {
    std::vector<std::string> out;
    std::vector<std::string> err;
  };
  // Whole lines. Waits that long for some.
  Output read(double wait_s);
  // Set once it has ended and all its output has been read.
  const std::optional<Exit>& exit() const { return exit_; }
  void ask_to_end() { process_->signal(SIGTERM); }

 private:
  Fd hostfile_;
  Pipe out_;
  Pipe err_;
  std::string partial_out_;
  std::string partial_err_;
  std::optional<Process> process_;
  std::optional<Exit> exit_;
};

// Makes orphans below this process its children, so that kill_descendants can find them.
void adopt_orphans();
// mpirun does not end its ssh sessions or daemons when it is killed, or when one is frozen.
void kill_descendants();

}  // namespace diag::launch
