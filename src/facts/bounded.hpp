#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace diag::facts {

// Work that may never end, such as a call into a wedged driver, on a thread that is abandoned if it
// is late. The work must therefore own all that it touches.
class BoundedTask {
 public:
  explicit BoundedTask(std::function<void()> work);
  // False if it is still running at that time (see now_s). Rethrows what the work threw.
  bool wait_until(double deadline_s) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace diag::facts
