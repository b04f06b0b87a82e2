#pragma once

#include <atomic>
#include <memory>

#include "worker/protocol.hpp"

namespace diag::worker {

// Shared between a worker and its agent, so that the agent can read it when the worker is frozen.
struct ProgressPage {
  std::atomic<double> heartbeat_s;
  std::atomic<Phase> phase;
  std::atomic<double> phase_start_s;
  std::atomic<double> deadline_s;
  std::atomic<uint64_t> operations;
  std::atomic<bool> in_call;

  void enter(Phase next, double budget_s);
  Progress read() const;
  // Seconds past the phase's deadline; negative before it, and when idle.
  double overdue_s() const;
};

std::shared_ptr<ProgressPage> map_progress_page(int fd);

}  // namespace diag::worker
