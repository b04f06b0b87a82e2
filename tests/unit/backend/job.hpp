#pragma once

#include <functional>

#include "backend/backend.hpp"
#include "standin/standin.hpp"
#include "support/support.hpp"

namespace diag::test {

// One rank's side of a job.
struct Seat {
  int rank;
  int ranks;
  backend::Backend& backend;
  backend::Communicator& communicator;

  void wait(double timeout_s = 60) const;
  // Runs one collective on fresh data, and returns how many elements it got wrong.
  uint64_t run(Collective collective, uint64_t bytes = 4000, DataType type = DataType::kFloat,
               RedOp op = RedOp::kSum, bool in_place = false) const;
  // One all_reduce that is given little time: "N wrong".
  std::string attempt() const;
};

// Ranks as processes, each with a connected communicator.
struct Job {
  std::string backend = "2.28.9";  // "cpu", "rccl", or a version of the NCCL stand-in
  int ranks = 2;
  int ranks_per_node = 8;  // the nodes are n0, n1, ...
  Environment environment;
  std::function<void(int rank)> before_opening;
  int awaited = -1;  // the one rank to wait for, where the others are meant to hang

  // What each rank returned, or "KIND: message" of the BackendError that it met.
  std::vector<std::string> run(const std::function<std::string(const Seat&)>& body) const;
};

// Runs the body in a process of its own, since libraries and their settings cannot be unloaded.
std::string in_child(const Environment& environment, const std::function<std::string()>& body);

// Does what LD_LIBRARY_PATH would have: a later search by name finds what is already loaded.
void load_standin_drivers();

}  // namespace diag::test
