#pragma once

#include <functional>

#include "base/process.hpp"
#include "cluster/network.hpp"

// How the ranks of a job find each other.
namespace diag {

struct Attendee {
  std::string node;
  Interface control;
  int pid = 0;
  std::map<std::string, std::string> labels;
};

// All that an agent needs to reach the coordinator.
struct Invitation {
  uint32_t address = 0;
  uint16_t port = 0;
  std::array<uint32_t, 4> token{};
};

struct Roll {
  int rank = 0;
  Invitation invitation;
  // On rank 0 only.
  Fd listener{-1};
  std::vector<Attendee> members;
  std::vector<std::unique_ptr<Process>> children;
};

DIAG_DECLARE_JSON(Attendee);
DIAG_DECLARE_JSON(Invitation);

// The name by which findings know this machine.
std::string node_name();
Attendee describe_self(const Interface& control);
// Opens rank 0's port.
void invite(Roll& roll, const Interface& control);

// This process's rank if mpirun or srun started it. Throws InputError under a launcher that Open
// MPI cannot talk to, where every process would believe itself alone.
std::optional<int> launcher_rank();

// Meets the others through MPI, and is done with MPI when it returns. If that takes longer than the
// timeout, another thread calls `on_timeout` and ends the process.
Roll call_roll_over_mpi(const std::vector<std::string>& nics_under_test, double timeout_s,
                        const std::function<int()>& on_timeout);

// Makes this process rank 0, and starts the others as its children.
Roll call_roll_locally(int ranks);
// What such a child was told.
Roll inherited_roll();

// Different machines with one name get their address added, and so stay different nodes.
void tell_namesakes_apart(std::vector<Attendee>& members);

}  // namespace diag
