#include "control/supervised_worker.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.hpp"
#include "report/backend_traits.hpp"
#include "worker/worker.hpp"

namespace diag::control {
namespace {

constexpr double kPoliteExit_s = 1;
// A scheduler signals every process of a job. The agent's own signal then excuses the worker's.
constexpr double kSignalSkew_s = 0.2;

}  // namespace

SupervisedWorker::SupervisedWorker(const worker::Task& first_task)
    : setup_(first_task.setup), log_(setup_) {
  Environment environment = setup_.overrides;
  environment.insert(log_.settings().begin(), log_.settings().end());
  for (const auto& [name, value] : setup_.defaults) {
    if (get_env(name.c_str()) || log_.users_settings().contains(name)) continue;
    environment.emplace(name, value);
  }
  const Fd page(check_errno(memfd_create("progress", MFD_CLOEXEC), "memfd_create"));
  progress_ = worker::map_progress_page(page.get());
  progress_->enter(worker::Phase::kStart, first_task.setup_timeout_s);
  // Loading the program can be slow, and has the start's own deadline.
  trusted_from_s_ = now_s();
  auto [ours, theirs] = net::socket_pair();
  channel_.emplace(std::move(ours));
  Pipe output;
  output_ = std::move(output.read_end);
  process_.emplace(Command{{program_path(), "_worker"},
                           environment,
                           {{STDOUT_FILENO, output.write_end.get()},
                            {STDERR_FILENO, output.write_end.get()},
                            {worker::kWorkerChannelFd, theirs.get()},
                            {worker::kWorkerProgressFd, page.get()}}});
}

void SupervisedWorker::add_to_poll(std::vector<pollfd>& fds) const {
  if (output_) fds.push_back({output_.get(), POLLIN, 0});
  if (channel_ && channel_->open()) {
    const short events = channel_->has_unsent() ? POLLIN | POLLOUT : POLLIN;
    fds.push_back({channel_->fd(), events, 0});
  }
}

void SupervisedWorker::give(const worker::Task& task) {
  if (task.kind == worker::TaskKind::kPrepareConnect) log_.start_communicator();
  task_id_ = task.id;
  busy_ = true;
  channel_->send(dump(task));
}

void SupervisedWorker::read_output() {
  if (!output_) return;
  const bool more = read_available(output_.get(), partial_line_);
  if (!more || partial_line_.size() > (1 << 20)) partial_line_ += '\n';
  for (const std::string& line : take_lines(partial_line_)) log_.read_line(line);
  if (!more) output_ = Fd();
}

std::optional<worker::Reply> SupervisedWorker::check(double timeout_s) {
  channel_->flush();
  const auto replies = channel_->receive();
  read_output();
  if (troubled_) return std::nullopt;
  if (!replies.empty()) {
    busy_ = false;
    auto reply = Json::parse(replies.front()).get<worker::Reply>();
    log_.annotate(reply);
    return reply;
  }

  std::optional<worker::Reply> trouble;
  const double heartbeat_s = progress_->heartbeat_s;
  const double silent_s = now_s() - std::max(heartbeat_s, trusted_from_s_);
  const double grace_s = traits_of(setup_.backend).overdue_grace_s;
  if (const auto exit = process_->wait(0)) {
    if (!exited_s_) exited_s_ = now_s();
    if (now_s() - *exited_s_ > kSignalSkew_s) trouble = report_exit(*exit);
  } else if (heartbeat_s > 0 && silent_s > timeout_s) {
    trouble =
        report(worker::Outcome::kFrozen, fmt::format("it has not run for {:.1f} s", silent_s));
  } else if (progress_->overdue_s() > grace_s && (heartbeat_s == 0 || silent_s < grace_s) &&
             now_s() - trusted_from_s_ > timeout_s) {
    trouble = report(worker::Outcome::kStalled, "a call did not return");
  }
  troubled_ = trouble.has_value();
  return trouble;
}

worker::Reply SupervisedWorker::report_exit(const Exit& exit) {
  worker::Reply reply = report(worker::Outcome::kDied, exit.describe());
  reply.age_s = now_s() - *exited_s_;
  reply.killed = exit.signal == SIGKILL || exit.signal == SIGTERM;
  if (exit.code == worker::kWorkerExitOnGlooError) {
    reply.outcome = worker::Outcome::kError;
    reply.error_kind = backend::ErrorKind::kCommunication;
    if (!reply.last_output.empty()) reply.error = reply.last_output.back();
  }
  return reply;
}

worker::Reply SupervisedWorker::report(worker::Outcome outcome, std::string error) {
  read_output();
  worker::Reply reply{.id = task_id_, .outcome = outcome, .error = std::move(error)};
  reply.progress = progress_->read();
  log_.annotate(reply);
  return reply;
}

void SupervisedWorker::forgive_pause() { trusted_from_s_ = now_s(); }

bool SupervisedWorker::accounted_for_since(double time_s) const {
  return troubled_ || progress_->heartbeat_s > time_s;
}

void SupervisedWorker::end() {
  if (ended_s_) return;
  ended_s_ = now_s();
  channel_.reset();
  if (busy_ || troubled_) process_->signal(SIGKILL);
}

std::optional<double> SupervisedWorker::ending_for_s() const {
  if (!ended_s_) return std::nullopt;
  return now_s() - *ended_s_;
}

bool SupervisedWorker::gone() {
  read_output();
  if (ending_for_s() > kPoliteExit_s) process_->signal(SIGKILL);
  return process_->wait(0).has_value();
}

}  // namespace diag::control
