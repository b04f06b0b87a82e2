#include "worker/progress_page.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.hpp"

namespace diag::worker {

static_assert(std::atomic<double>::is_always_lock_free, "a lock would not reach across processes");

void ProgressPage::enter(Phase next, double budget_s) {
  const double start_s = now_s();
  phase_start_s = start_s;
  deadline_s = start_s + budget_s;
  phase = next;
}

Progress ProgressPage::read() const {
  return {phase, operations, in_call, now_s() - phase_start_s};
}

double ProgressPage::overdue_s() const {
  const double before_s = now_s();
  const double due_s = deadline_s;
  return phase == Phase::kIdle || due_s != deadline_s ? -1 : before_s - due_s;
}

std::shared_ptr<ProgressPage> map_progress_page(int fd) {
  check_errno(ftruncate(fd, sizeof(ProgressPage)), "ftruncate");
  void* page = mmap(nullptr, sizeof(ProgressPage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) check_errno(-1, "mmap");
  return {static_cast<ProgressPage*>(page),
          [](ProgressPage* mapped) { munmap(mapped, sizeof(ProgressPage)); }};
}

}  // namespace diag::worker
