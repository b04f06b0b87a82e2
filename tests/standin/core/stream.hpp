#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "standin/core/driver.hpp"

namespace standin {

// Runs work in order on a thread of its own. Data moves as soon as it can, while the stream's
// clock advances by the modelled times, and the stream is busy until real time has caught up.
// So the machine's scheduling does not show in a measurement while the model is the slower.
struct Stream {
  // Takes the time at which it may start, and returns the time at which it ends.
  using Work = std::function<double(double start_s)>;

  explicit Stream(int gpu);
  void run(Work work);
  void run_unmodelled(const std::function<void()>& work);
  // Whether it became idle, or failed, in that time.
  bool wait(double timeout_s);
  // A kernel's failure sticks, and ends all later work.
  void fail(int code) { error = code; }

  const int device;
  std::atomic<int> error = kOk;

 private:
  [[noreturn]] void serve();

  std::mutex mutex_;
  std::condition_variable work_added_;
  std::condition_variable drained_;
  std::deque<std::pair<double, Work>> queue_;  // with the time of enqueueing
  double clock_s_ = 0;
};

// Whether the calling thread may give work to the stream.
int check_stream(const Stream* stream);
int synchronize_device(int device);

}  // namespace standin
