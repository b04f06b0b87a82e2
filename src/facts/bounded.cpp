#include "facts/bounded.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/clock.hpp"

namespace diag::facts {

struct BoundedTask::State {
  std::mutex mutex;
  std::condition_variable changed;
  bool done = false;
  std::exception_ptr error;
};

BoundedTask::BoundedTask(std::function<void()> work) : state_(std::make_shared<State>()) {
  std::thread([state = state_, run = std::move(work)] {
    std::exception_ptr error;
    try {
      run();
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(state->mutex);
    state->error = std::move(error);
    state->done = true;
    state->changed.notify_all();
  }).detach();
}

bool BoundedTask::wait_until(double deadline_s) const {
  std::unique_lock lock(state_->mutex);
  const std::chrono::duration<double> left(std::max(0.0, deadline_s - now_s()));
  if (!state_->changed.wait_for(lock, left, [&] { return state_->done; })) return false;
  if (state_->error) std::rethrow_exception(state_->error);
  return true;
}

}  // namespace diag::facts
