#pragma once

#include <set>

#include "control/agent_server.hpp"
#include "stall/process_failures.hpp"

namespace diag::control {

// A job that is being ended loses its ranks one by one, so a rank that was terminated counts as
// lost only if no signal follows within this time.
inline constexpr double kTerminationHold_s = 1.5;

// A signal or the run's deadline. It unwinds to where the report is completed.
class Stopped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Failure {
  enum class Cause {
    kCulprit,      // a member's node is blamed or left out, so this says nothing more
    kUnsupported,  // the communicator is still usable
    kUnexplained,
  };
  Cause cause = Cause::kUnexplained;
  worker::TaskKind during = worker::TaskKind::kMeasure;
  stall::Attribution attribution;
};

// Ranks that carry out tasks together. After a failure, other than kUnsupported, their workers are
// gone.
struct RankGroup {
  std::vector<int> ranks;
  std::vector<worker::WorkerSetup> setups;  // one for each rank
  // An experiment: what the workers do is no fault of their nodes, and blamed nodes may take part.
  bool no_blame = false;
  std::vector<worker::Reply> replies;  // to the last task
  std::optional<Failure> failure;
};

struct Request {
  RankGroup* group = nullptr;
  worker::Task task;
  std::string operation;                            // for a person: "all_reduce of 8 MiB"
  std::vector<backend::ConnectInfo> connect_infos;  // to connect: one for each rank
};

// The coordinator's side of the job: hands out tasks, and turns what goes wrong into faults.
class Coordinator {
 public:
  // `on_fault` is called as soon as the faults change, so that they reach the disk.
  Coordinator(bootstrap::Bootstrap& bootstrap, double join_timeout_s, double deadline_s,
              std::function<void()> on_fault);

  void wait_for_agents();
  void set_timeout(double timeout_s);
  // What the other ranks exit with, once this is destroyed.
  void set_exit_code(int code) { agents_.set_exit_code(code); }
  // Runs requests on disjoint groups at the same time, and returns when all have ended somehow.
  // Throws Stopped.
  void perform(std::vector<Request> requests);

  const stall::ProcessFailures& faults() const { return faults_; }
  void add_retest(const std::string& node, bool recurred) { faults_.add_retest(node, recurred); }
  void exclude(const std::string& node) { excluded_.insert(node); }
  bool is_usable(const std::string& node) const {
    return !faults_.blames(node) && !excluded_.contains(node);
  }
  // Whether the rank could still run a worker, whatever its node is blamed for.
  bool can_run(int rank) const { return !unusable_.contains(rank); }
  double seconds_left() const;

 private:
  struct Exchange;
  struct RankSlot {
    Exchange* exchange = nullptr;
    size_t position = 0;
  };

  void begin(Exchange& exchange);
  bool advance(Exchange& exchange);
  void cancel(Exchange& exchange);
  void conclude(Exchange& exchange);
  bool has_absentee(const RankGroup& group) const;

  void pump(double wait_s);
  void hear(stall::RankStatus status);
  void lose(const AgentEvent& event);
  void blame(const stall::RankStatus& status);
  void stop_if_due();

  std::vector<std::string> nodes_;  // by rank
  AgentServer agents_;
  double timeout_s_;
  double deadline_s_;
  std::function<void()> on_fault_;
  stall::ProcessFailures faults_;
  bool faults_changed_ = false;
  std::set<std::string> excluded_;
  std::set<int> unusable_;
  std::set<int> absent_;
  std::vector<AgentEvent> losses_;  // held back for a moment
  std::vector<RankSlot> slots_;
  uint64_t last_id_ = 0;
};

}  // namespace diag::control
