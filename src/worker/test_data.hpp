#pragma once

#include "worker/protocol.hpp"

namespace diag::worker {

// What one rank puts into an operation, and what it must find afterwards.
class TestData {
 public:
  TestData(const backend::Operation& operation, int rank, int ranks, uint64_t seed);
  // In place, these two leave no defined result, here as in nccl-tests.
  static bool checkable(Collective collective, bool in_place) {
    return !in_place ||
           (collective != Collective::kAllToAll && collective != Collective::kSendRecv);
  }
  void fill(backend::Backend& backend) const;
  std::optional<WrongData> verify(backend::Backend& backend) const;

 private:
  char* output_block(size_t index) const;

  backend::Operation operation_;
  Pattern input_;
  uint64_t input_count_;
  std::vector<Pattern> output_blocks_;  // each of operation_.count elements
};

}  // namespace diag::worker
