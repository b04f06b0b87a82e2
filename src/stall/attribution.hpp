#pragma once

#include "worker/protocol.hpp"

// Separates the cause of a failed task from the ranks that only waited for it. Pure.
namespace diag::stall {

// One rank's last word on a task.
struct RankStatus {
  int rank = 0;
  std::string node;
  double time_s = 0;  // when it happened
  worker::Reply reply;
};

// Whether the reply convicts its own rank, whatever the others did.
bool self_evident(const worker::Reply& reply);

struct Attribution {
  std::vector<size_t> culprits;    // positions among the statuses; none if everyone only waited
  Kind kind = Kind::kUnreachable;  // of the failure where there is no culprit
  std::string error;               // the first, not its echoes
  bool timed_out = false;
  size_t ranks_waiting = 0;
  std::vector<std::string> nccl_warnings;  // of the rank that met the first error
  Json interconnect;                       // likewise
  Json evidence = Json::object();

  Symptom symptom() const {
    return {error.empty() ? std::nullopt : std::optional(error), nccl_warnings};
  }
};

Attribution attribute(const std::vector<RankStatus>& statuses, const std::string& operation,
                      double timeout_s);

}  // namespace diag::stall
