#pragma once

#include <set>

#include "cluster/fault_log.hpp"
#include "cluster/hub.hpp"

namespace diag {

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
  TaskKind during = TaskKind::kMeasure;
  Attribution attribution;
};

// Ranks that carry out tasks together. After a failure, other than kUnsupported, their workers are
// gone.
struct Group {
  std::vector<int> ranks;
  std::vector<WorkerSetup> setups;  // one for each rank
  // An experiment: what the workers do is no fault of their nodes, and blamed nodes may take part.
  bool tentative = false;
  std::vector<Reply> replies;  // to the last task
  std::optional<Failure> failure;
};

struct Request {
  Group* group = nullptr;
  Task task;
  std::string operation;      // for a person: "all_reduce of 8 MiB"
  std::vector<Offer> offers;  // to connect: one for each rank
};

// The coordinator's side of the job: hands out tasks, and turns what goes wrong into faults.
class Session {
 public:
  // `on_fault` is called as soon as the faults change, so that they reach the disk.
  Session(Roll& roll, double join_timeout_s, double deadline_s, std::function<void()> on_fault);

  void wait_for_agents();
  void set_timeout(double timeout_s);
  // Runs requests on disjoint groups at the same time, and returns when all have ended somehow.
  // Throws Stopped.
  void perform(std::vector<Request> requests);

  const FaultLog& faults() const { return faults_; }
  void leave_out(const std::string& node) { left_out_.insert(node); }
  bool whole(const std::string& node) const {
    return !faults_.blames(node) && !left_out_.contains(node);
  }
  // Whether the rank could still run a worker, whatever its node is blamed for.
  bool usable(int rank) const { return !unusable_.contains(rank); }
  double seconds_left() const;

 private:
  struct Exchange;
  struct Seat {
    Exchange* exchange = nullptr;
    size_t position = 0;
  };

  void begin(Exchange& exchange);
  bool advance(Exchange& exchange);
  void cancel(Exchange& exchange);
  void conclude(Exchange& exchange);
  bool has_absentee(const Group& group) const;

  void pump(double wait_s);
  void hear(Testimony testimony);
  void lose(const HubEvent& event);
  void blame(const Testimony& testimony);
  void stop_if_due();

  std::vector<std::string> nodes_;  // by rank
  Hub hub_;
  double timeout_s_;
  double deadline_s_;
  std::function<void()> on_fault_;
  FaultLog faults_;
  bool faults_changed_ = false;
  std::set<std::string> left_out_;
  std::set<int> unusable_;
  std::set<int> absent_;
  std::vector<HubEvent> losses_;  // held back for a moment
  std::vector<Seat> seats_;
  uint64_t last_id_ = 0;
};

}  // namespace diag
