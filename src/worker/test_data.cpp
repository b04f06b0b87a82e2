#include "worker/test_data.hpp"

#include "collective/host_data.hpp"

namespace diag::worker {

TestData::TestData(const backend::Operation& operation, int rank, int ranks, uint64_t seed)
    : operation_(operation),
      input_{operation.type, operation.op, ranks, rank, seed},
      input_count_(operation.count) {
  const auto expect = [&](int source, uint64_t first_index) {
    output_blocks_.push_back({operation.type, operation.op, ranks, source, seed, first_index});
  };
  const auto expect_from_each = [&](uint64_t first_index) {
    for (int source = 0; source < ranks; ++source) expect(source, first_index);
  };
  const bool is_root = rank == operation.root;
  const uint64_t own_block = rank * operation.count;
  switch (operation.collective) {
    case Collective::kAllReduce:
      expect(kReducedOverRanks, 0);
      break;
    case Collective::kReduce:
      if (is_root) expect(kReducedOverRanks, 0);
      break;
    case Collective::kReduceScatter:
      input_count_ *= ranks;
      expect(kReducedOverRanks, own_block);
      break;
    case Collective::kAllGather:
      expect_from_each(0);
      break;
    case Collective::kGather:
      if (is_root) expect_from_each(0);
      break;
    case Collective::kBroadcast:
      input_count_ *= is_root ? 1 : 0;
      expect(operation.root, 0);
      break;
    case Collective::kScatter:
      input_count_ *= is_root ? ranks : 0;
      expect(operation.root, own_block);
      break;
    case Collective::kAllToAll:
      input_count_ *= ranks;
      expect_from_each(own_block);
      break;
    case Collective::kSendRecv:
      expect((rank + ranks - 1) % ranks, 0);
      break;
  }
  if (operation.count == 0) output_blocks_.clear();
}

char* TestData::output_block(size_t index) const {
  return static_cast<char*>(operation_.receive) +
         index * operation_.count * element_bytes(operation_.type);
}

void TestData::fill(backend::Backend& backend) const {
  // The output first, since in place the input lies inside it.
  for (size_t i = 0; i < output_blocks_.size(); ++i) {
    Pattern never_right = output_blocks_[i];
    never_right.inverted = true;
    backend.fill(output_block(i), operation_.count, never_right);
  }
  if (input_count_ > 0) backend.fill(const_cast<void*>(operation_.send), input_count_, input_);
}

std::optional<WrongData> TestData::verify(backend::Backend& backend) const {
  std::optional<WrongData> wrong;
  for (size_t i = 0; i < output_blocks_.size(); ++i) {
    const Mismatch found = backend.verify(output_block(i), operation_.count, output_blocks_[i]);
    if (found.wrong == 0) continue;
    if (!wrong) {
      wrong = {0, (i * operation_.count + found.index) * element_bytes(operation_.type),
               format_element(operation_.type, found.expected_bits),
               format_element(operation_.type, found.actual_bits)};
    }
    wrong->elements += found.wrong;
  }
  return wrong;
}

}  // namespace diag::worker
