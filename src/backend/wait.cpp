#include "backend/backend.hpp"
#include "base/clock.hpp"

namespace diag::backend {

void wait_for(Communicator& communicator, double deadline_s) {
  for (;;) {
    const bool finished = communicator.finished();
    // Also once finished: a kernel that gave up exits, and its stream then reports success.
    communicator.check_async_error();
    if (finished) return;
    if (now_s() > deadline_s) throw BackendError(ErrorKind::kTimeout, "the deadline passed");
  }
}

}  // namespace diag::backend
