#include "control/agent.hpp"

#include <unistd.h>

#include "base/clock.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher_protocol.hpp"
#include "control/lines.hpp"
#include "control/supervised_worker.hpp"
#include "stall/attribution.hpp"

namespace diag::control {
namespace {

// Freeing a large GPU allocation delays a killed process's end by seconds.
constexpr double kLeastKillTimeout_s = 5;

class Agent {
 public:
  Agent(Fd connection, double timeout_s)
      : coordinator_(std::move(connection)), timeout_s_(timeout_s) {}

  // The exit code. Empty if the coordinator was lost.
  std::optional<int> serve(const std::string& greeting) {
    coordinator_.send(greeting);
    while (!dismissed_ && interrupted() == 0) {
      sleep_until_needed();
      hear_coordinator();
      if (dismissed_ || interrupted() != 0) break;
      if (!coordinator_.open() || now_s() - heard_s_ > timeout_s_) return std::nullopt;
      tend_worker();
      if (now_s() - beat_s_ > beat_interval_s(timeout_s_)) {
        beat_s_ = now_s();
        coordinator_.send("");
      }
    }
    coordinator_.send(std::string(kByeLine));
    if (worker_ && dismissed_) {
      worker_->end();
      while (!worker_->gone() && worker_->ending_for_s() < 2) sleep_s(0.002);
    }
    return dismissed_.value_or(kExitIncomplete);
  }

  // What the coordinator knew of this rank may have gone with it, so `launch` is told.
  void report_to_launcher(int rank) {
    const auto say = [&](bool final) {
      Json word = {{"rank", rank}, {"silent", coordinator_.open()}, {"final", final}};
      if (trouble_) word["worker"] = *trouble_;
      try_write(STDERR_FILENO, fmt::format("{}{}\n", bootstrap::kOrphanMarker, dump(word)));
    };
    say(false);
    const double lost_s = now_s();
    while (worker_ && !worker_->ending_for_s() && !worker_->accounted_for_since(lost_s + 0.8) &&
           now_s() < lost_s + timeout_s_ + 1 && interrupted() == 0) {
      check_worker();
      sleep_s(0.05);
    }
    say(true);
  }

 private:
  std::optional<worker::Reply> check_worker() {
    auto reply = worker_->check(timeout_s_);
    if (reply && stall::self_evident(*reply)) {
      // Without its log, since mpirun keeps only short lines whole.
      trouble_ = worker::Reply{.outcome = reply->outcome,
                               .error = reply->error,
                               .killed = reply->killed,
                               .progress = reply->progress};
    }
    return reply;
  }

  void sleep_until_needed() {
    const short events = coordinator_.has_unsent() ? POLLIN | POLLOUT : POLLIN;
    std::vector<pollfd> fds{{coordinator_.fd(), events, 0}};
    if (worker_) worker_->add_to_poll(fds);
    const bool reaping = must_replace_worker() && now_s() - accepted_s_ < 1;
    poll(fds.data(), fds.size(), reaping ? 10 : 100);
    if (now_s() - awake_s_ > 0.1 + timeout_s_ / 2) {
      heard_s_ = now_s();
      if (worker_) worker_->forgive_pause();
    }
    awake_s_ = now_s();
  }

  void hear_coordinator() {
    coordinator_.flush();
    for (const std::string& line : coordinator_.receive()) {
      heard_s_ = now_s();
      if (line.starts_with(kDismissalLine)) {
        dismissed_ = parse_number<int>(line.substr(kDismissalLine.size())).value();
      } else if (line.starts_with(kBeatLine)) {
        timeout_s_ = parse_number<double>(line.substr(kBeatLine.size())).value();
      } else {
        accept(Json::parse(line).get<worker::Task>());
      }
    }
  }

  void accept(worker::Task task) {
    if (task.kind == worker::TaskKind::kCancel) {
      cancelled_ = worker::Reply{.outcome = worker::Outcome::kCancelled};
      if (worker_) cancelled_ = worker_->report(worker::Outcome::kCancelled);
      cancelled_->id = task.id;
    }
    next_ = std::move(task);
    accepted_s_ = now_s();
  }

  bool must_replace_worker() const {
    return next_ && worker_ &&
           (next_->kind == worker::TaskKind::kCancel || next_->setup != worker_->setup());
  }

  void tend_worker() {
    // Ending a worker that is dead or frozen before saying so would hide a second fault.
    if (must_replace_worker() && worker_->accounted_for_since(accepted_s_)) worker_->end();
    if (worker_ && worker_->ending_for_s()) {
      // A GPU in exclusive mode takes one process at a time, so the next task waits for this.
      if (!worker_->gone()) return report_if_unkillable();
      worker_.reset();
    }
    if (next_ && !must_replace_worker()) start(*std::exchange(next_, std::nullopt));
    if (!worker_) return;
    if (const auto reply = check_worker()) coordinator_.send(dump(*reply));
  }

  void report_if_unkillable() {
    if (!next_ || worker_->ending_for_s() < std::max(timeout_s_, kLeastKillTimeout_s)) return;
    worker::Reply reply = worker_->report(worker::Outcome::kUnkillable, "SIGKILL does not end it");
    reply.id = std::exchange(next_, std::nullopt)->id;
    coordinator_.send(dump(reply));
  }

  void start(const worker::Task& task) {
    if (task.kind == worker::TaskKind::kCancel) return coordinator_.send(dump(*cancelled_));
    try {
      if (!worker_) worker_.emplace(task);
      worker_->give(task);
    } catch (const std::system_error& error) {
      coordinator_.send(
          dump(worker::Reply{task.id, worker::Outcome::kError, backend::ErrorKind::kSetup,
                             fmt::format("cannot start a worker: {}", error.what())}));
    }
  }

  net::Channel coordinator_;
  double timeout_s_;
  std::optional<SupervisedWorker> worker_;
  std::optional<worker::Task> next_;
  std::optional<worker::Reply> cancelled_;
  std::optional<worker::Reply> trouble_;
  double heard_s_ = now_s();
  double awake_s_ = now_s();
  double beat_s_ = 0;
  double accepted_s_ = 0;
  std::optional<int> dismissed_;  // with this exit code
};

}  // namespace

int run_agent(int rank, const bootstrap::CoordinatorAddress& coordinator_address,
              double join_timeout_s) {
  std::string cause = "it fell silent";
  try {
    Agent agent(
        net::connect_to(coordinator_address.address, coordinator_address.port, join_timeout_s),
        join_timeout_s);
    const auto code = agent.serve(dump({{"rank", rank}, {"token", coordinator_address.token}}));
    if (code) return *code;
    if (get_env(bootstrap::kLaunchedVariable)) {
      agent.report_to_launcher(rank);
      return kExitIncomplete;
    }
  } catch (const std::system_error& error) {
    cause = error.what();
  }
  fmt::print(stderr, "nccl-diag: lost the coordinator: {} (rank {} on {})\n", cause, rank,
             printable(bootstrap::node_name()));
  return kExitIncomplete;
}

}  // namespace diag::control
