#pragma once

#include <set>

#include "worker/protocol.hpp"

// Rank 0 is who sees a fault. When it is lost, the other ranks say what became of them and their
// workers, and one that says nothing was lost with it. Pure.
namespace diag::launch {

class Orphans {
 public:
  // False unless the line is an orphan's.
  bool hear(const std::string& line);
  // Whether every rank that `report` leaves hope of has had its last word.
  bool all_spoke(const Report& report) const;
  void forget_unfinished();
  // Adds the loss of rank 0, and whatever came with it, to rank 0's last report.
  void complete(Report& report) const;

 private:
  struct Word {
    bool final = false;
    std::optional<worker::Reply> worker;
  };
  std::map<int, Word> words_;  // by rank
  bool silence_ = false;       // and not a closed connection
};

// Adds the loss of a node whose MPI daemon mpirun lost.
void add_lost_daemon(Report& report, const std::string& node);

// Those that the findings say are lost, in whole or in part.
std::set<std::string> lost_nodes(const std::vector<Finding>& findings);

}  // namespace diag::launch
