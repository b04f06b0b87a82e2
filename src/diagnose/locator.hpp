#pragma once

#include <memory>

#include "report/report.hpp"

// Plans probes and explains their results. It does no input or output and reads no clock, so the
// same code serves a live run and a simulated cluster.
namespace diag {

enum class ProbeKind {
  kLink,       // two ranks: a large transfer each way in turn, and their latency
  kAllReduce,  // any ranks, with the user's settings
  kAllToAll,   // any ranks, with the user's settings
};

struct Probe {
  ProbeKind kind = ProbeKind::kLink;
  std::vector<int> ranks;
  // Empty, or for a link between nodes one NIC for each end, "" to leave that end alone.
  std::vector<std::string> pinned_nics;
  std::optional<double> expected_busbw;  // GB/s, copied into the measurements
};

// Probes that run at the same time, each on a fresh communicator. No rank is in two.
struct Round {
  std::string step;  // node, domain, rail, pair or follow_up
  std::vector<Probe> probes;
  double transfer_s = 0.25;  // how long each reading should last
};

struct Corruption {
  int rank = 0;  // where the wrong data arrived
  uint64_t wrong = 0;
  uint64_t offset_bytes = 0;
  std::string expected;
  std::string actual;
};

struct ProbeResult {
  enum class Status {
    kMeasured,
    kFailed,     // an error or a timeout, with every process alive and inside the operation
    kNotTested,  // a member was lost for a reason already reported, or a pinned NIC was refused
  };
  Status status = Status::kNotTested;
  // GB/s. A link has two: from ranks[0] to ranks[1], then back. The others have one.
  std::vector<double> busbw;
  std::optional<double> latency_us;
  std::vector<Corruption> corruptions;
  std::vector<TrafficPath> paths;  // one for each rank, or none
  std::string error;
  Json evidence = Json::object();  // of a failure: who waited, in what, for how long
};

struct LocatorOptions {
  Level level = Level::kStandard;
  // kCpu: a node's own ranks talk over loopback, whose speed says nothing, each rank has exactly
  // one NIC, and TCP is not held to line rate.
  BackendKind backend = BackendKind::kNccl;
  std::optional<double> link_floor_busbw;  // GB/s, stated by the user or a machine type
};

class Locator {
 public:
  // `ranks[i].nics` may still be empty: the NICs really used then come from the results.
  Locator(const std::vector<Node>& nodes, const std::vector<Rank>& ranks,
          const LocatorOptions& options);
  ~Locator();

  // Empty once nothing is left to learn. Each round must be recorded before the next is asked for.
  std::optional<Round> next_round();
  void record(const Round& round, const std::vector<ProbeResult>& results);
  // The node is lost, or at fault for a reason reported elsewhere: it is not probed or blamed
  // again.
  void drop_node(const std::string& name);
  // Plans the rounds once more, keeping what is known, to catch intermittent faults.
  void repeat();
  // A later collective failed or returned wrong data: plans link rounds to find what broke since.
  void recheck();

  // Valid after any round: what is not yet confirmed is at most a warning.
  std::vector<Finding> findings() const;
  // Sets `nics` and `paths`, and adds to `not_tested`.
  void describe_coverage(Coverage& coverage) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace diag
