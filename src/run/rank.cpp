#include "run/rank.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

#include "base/clock.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "cluster/agent.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

// However short --timeout is, a busy machine needs this long to start a job's processes.
constexpr double kLeastStartTimeout_s = 20;

double start_timeout_s(const RunOptions& options) {
  const auto ranks = parse_number<int>(
      get_env("OMPI_COMM_WORLD_SIZE").value_or(get_env("SLURM_STEP_NUM_TASKS").value_or("")));
  return std::max(kLeastStartTimeout_s,
                  limits_for(options, options.backend, ranks.value_or(1)).setup_timeout_s);
}

// The coordinator holds a socket for each rank, and Gloo one for each peer.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The coordinator looks at the clock between waits. This is for when it cannot, as on a hung NFS
// mount.
std::jthread end_process_if_overdue(double deadline_s) {
  return std::jthread([deadline_s](const std::stop_token& stop) {
    for (double due_s = deadline_s + 30; !stop.stop_requested(); sleep_s(0.05)) {
      if (interrupted() != 0) due_s = std::min(due_s, now_s() + 30);
      if (now_s() > due_s) _exit(kExitIncomplete);
    }
  });
}

void run_steps(Job& job) {
  take_roll_call(job);
  if (job.options.bench) {
    run_bench(job);
  } else {
    locate_faults(job);
    sweep_world(job);
    compare_two_libraries(job);
    probe_windows(job);
    retry_without_features(job);
  }
  take_closing_call(job);
  job.refresh();
  const auto ran = [&](const char* step) {
    return std::ranges::count(job.report.coverage.steps, step) > 0;
  };
  job.report.run.finished = ran(job.options.bench ? "bench" : "world") &&
                            (job.options.libraries.size() < 2 || ran("libraries"));
}

int coordinate(const RunOptions& options, Report first, Delivery& delivery, Roll& roll,
               double start_s) {
  const auto watchdog = end_process_if_overdue(start_s + first.run.deadline_s.value());
  std::jthread own_agent;  // outlives the job, whose end dismisses it
  Job job(options, std::move(first), delivery, roll, start_s);
  own_agent = std::jthread([&] { run_agent(0, roll.invitation, start_timeout_s(options)); });
  try {
    run_steps(job);
  } catch (const InputError& error) {
    job.skip("everything", error.what());
    job.save();
    return delivery.refuse(error.what());
  } catch (const std::exception& error) {
    job.skip("the remaining steps", error.what());
  }
  job.refresh();
  return delivery.finish(job.report);
}

int ranks_for_this_machine(const RunOptions& options) {
  if (options.ranks_per_node) return *options.ranks_per_node;
  if (options.backend == BackendKind::kCpu) return 2;
  const int gpus =
      count_usable_gpus(limits_for(options, options.backend, 1).setup_timeout_s).value_or(0);
  return gpus > 0 ? gpus : 2;
}

}  // namespace

Report first_report(const RunOptions& options) {
  Report report = start_report(options.bench ? "bench" : "run");
  report.run.backend = options.backend;
  report.run.arguments = options.arguments;
  report.run.deadline_s = deadline_for(options);
  if (!options.bench) report.run.level = options.level;
  if (!options.machine_type.empty()) report.run.machine_type = options.machine_type;
  return report;
}

std::optional<int> count_usable_gpus(double timeout_s) {
  const auto lines = split(capture({{program_path(), "_gpus"}}, timeout_s).out, "\n");
  return lines.empty() ? std::nullopt : parse_number<int>(lines.back());
}

int run_rank(const RunOptions& options) {
  double start_s = now_s();
  catch_interrupts();
  raise_descriptor_limit();
  const auto rank = launcher_rank();
  const double timeout_s = std::min(start_timeout_s(options), deadline_for(options));
  if (rank > 0) {
    // Later than rank 0, which has the report to complete.
    const Roll roll =
        call_roll_over_mpi(options.nics, timeout_s + 2, [] { return kExitIncomplete; });
    return run_agent(roll.rank, roll.invitation, timeout_s);
  }

  check_options(options);
  Report first = first_report(options);
  if (const auto left_s = parse_number<double>(get_env(kLaunchedVariable).value_or(""))) {
    start_s -= deadline_for(options) - *left_s;
  }
  Delivery delivery(options.report_path, first, timeout_s);
  const auto give_up = [&] {
    first.run.duration_s = now_s() - start_s;
    first.coverage.not_tested.push_back(
        {"everything", interrupted() != 0
                           ? fmt::format("a signal came: {}", strsignal(interrupted()))
                           : fmt::format("MPI did not start within {:.0f} s", timeout_s)});
    return delivery.finish(first);
  };
  Roll roll = rank ? call_roll_over_mpi(options.nics, timeout_s, give_up)
                   : call_roll_locally(ranks_for_this_machine(options));
  return coordinate(options, std::move(first), delivery, roll, start_s);
}

}  // namespace diag
