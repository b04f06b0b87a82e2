#include "base/clock.hpp"
#include "job.hpp"

namespace diag::test {
namespace {

using testing::Each;
using testing::StartsWith;

class EveryBackend : public testing::TestWithParam<std::string> {
 protected:
  static Job job(int ranks) { return {.backend = GetParam(), .ranks = ranks, .ranks_per_node = 2}; }
};

INSTANTIATE_TEST_SUITE_P(, EveryBackend,
                         testing::Values("cpu", "rccl", "2.18.5", "2.26.5", "2.28.9"),
                         [](const auto& each) {
                           return each.param[0] == '2' ? "nccl_2_" + each.param.substr(2, 2)
                                                       : each.param;
                         });

std::string run_each_collective(const Seat& seat) {
  std::string failures;
  for (const Collective collective : all_values<Collective>()) {
    for (const bool in_place : {false, true}) {
      if (in_place &&
          (collective == Collective::kAllToAll || collective == Collective::kSendRecv)) {
        continue;
      }
      for (const uint64_t bytes : {4, 1000, 70'004}) {
        if (seat.run(collective, bytes, DataType::kFloat, RedOp::kSum, in_place) == 0) continue;
        failures += fmt::format("{} of {} in place {}; ", name_of(collective), bytes, in_place);
      }
    }
  }
  seat.communicator.enqueue_barrier();
  seat.wait();
  seat.communicator.close();
  return failures;
}

TEST_P(EveryBackend, CollectivesAreRightInAndOutOfPlace) {
  EXPECT_THAT(job(3).run(run_each_collective), Each(""));
}

TEST_P(EveryBackend, OneRankIsEnough) { EXPECT_THAT(job(1).run(run_each_collective), Each("")); }

TEST_P(EveryBackend, TypesAndOperationsAreRightOrUnsupported) {
  const auto answers = job(3).run([](const Seat& seat) {
    std::map<std::string, int> outcomes;
    for (const DataType type : all_values<DataType>()) {
      for (const RedOp op : all_values<RedOp>()) {
        try {
          const auto collective =
              op == RedOp::kNone ? Collective::kAllToAll : Collective::kAllReduce;
          ++outcomes[seat.run(collective, 1000, type, op) == 0 ? "right" : "wrong"];
        } catch (const backend::BackendError& error) {
          ++outcomes[name_of(error.kind)];
        }
      }
    }
    return dump(outcomes);
  });
  EXPECT_THAT(answers, Each(GetParam() == "2.18.5" ? R"({"right":60,"unsupported":12})"
                            : GetParam() == "rccl" ? R"({"right":68,"unsupported":4})"
                                                   : R"({"right":72})"));
}

TEST_P(EveryBackend, VerificationNamesTheFirstWrongElement) {
  const auto answers = job(1).run([](const Seat& seat) {
    const uint64_t count = 600'000;  // more than the host's staging buffer holds
    auto* data = static_cast<uint64_t*>(seat.backend.allocate(8 * count));
    seat.backend.fill(data, count, {.type = DataType::kUint64});
    for (const uint64_t index : {550'001, 599'999}) {
      seat.backend.fill(data + index, 1,
                        {.type = DataType::kUint64, .first_index = index, .inverted = true});
    }
    const Mismatch found = seat.backend.verify(data, count, {.type = DataType::kUint64});
    return fmt::format("{} {} {}", found.wrong, found.index,
                       found.expected_bits == ~found.actual_bits);
  });
  EXPECT_THAT(answers, Each("2 550001 true"));
}

TEST_P(EveryBackend, ABarrierWaitsForEveryoneAndMarksTimeIt) {
  const TempDir folder;
  const auto answers = job(2).run([&](const Seat& seat) -> std::string {
    while (seat.rank == 1 && !std::filesystem::exists(folder / "go")) sleep_s(0.002);
    seat.communicator.enqueue_mark();
    seat.communicator.enqueue_barrier();
    seat.communicator.enqueue_mark();
    if (seat.rank == 0) {
      sleep_s(0.1);
      if (seat.communicator.finished()) return "finished alone";
      folder.write("go", "");
    }
    seat.wait();
    const std::vector<double> intervals_us = seat.communicator.take_intervals_us();
    if (intervals_us.size() != 1 || intervals_us[0] <= 0) return "no interval";
    return seat.communicator.take_intervals_us().empty() ? "" : "the marks were kept";
  });
  EXPECT_THAT(answers, Each(""));
}

TEST_P(EveryBackend, AnAbsentPeerIsATimeout) {
  const auto answers =
      job(2).run([](const Seat& seat) { return seat.rank == 0 ? seat.attempt() : ""; });
  EXPECT_THAT(answers[0], StartsWith("timeout"));
}

}  // namespace
}  // namespace diag::test
