#pragma once

#include <poll.h>

#include "control/worker_log.hpp"
#include "net/channel.hpp"
#include "worker/progress_page.hpp"

namespace diag::control {

// An agent's view of its worker process. Nothing here blocks.
class SupervisedWorker {
 public:
  explicit SupervisedWorker(const worker::Task& first_task);
  const worker::WorkerSetup& setup() const { return setup_; }
  void add_to_poll(std::vector<pollfd>& fds) const;

  void give(const worker::Task& task);
  // The worker's reply or, once only, what went wrong with it.
  std::optional<worker::Reply> check(double timeout_s);
  // Where it stands now.
  worker::Reply report(worker::Outcome outcome, std::string error = "");
  // The agent was itself stopped for a while, so the worker's silence proves nothing.
  void forgive_pause();

  // Whether it has been seen to run since then, or its trouble has been reported.
  bool accounted_for_since(double time_s) const;
  // Ends it, politely at first if it is idle.
  void end();
  std::optional<double> ending_for_s() const;
  bool gone();

 private:
  void read_output();
  worker::Reply report_exit(const Exit& exit);

  worker::WorkerSetup setup_;
  WorkerLog log_;
  std::shared_ptr<worker::ProgressPage> progress_;
  std::optional<net::Channel> channel_;
  Fd output_;
  std::string partial_line_;
  std::optional<Process> process_;
  uint64_t task_id_ = 0;
  bool busy_ = false;
  bool troubled_ = false;
  double trusted_from_s_;
  std::optional<double> exited_s_;
  std::optional<double> ended_s_;
};

}  // namespace diag::control
