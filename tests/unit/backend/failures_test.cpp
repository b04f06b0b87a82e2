#include <csignal>

#include "job.hpp"

namespace diag::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// Two nodes of one GPU each.
Job faulty(const std::string& faults, const std::string& version = "2.28.9") {
  return {.backend = version, .ranks_per_node = 1, .environment = {{"STANDIN_FAULTS", faults}}};
}

std::string patient_all_reduce(const Seat& seat) {
  return std::to_string(seat.run(Collective::kAllReduce));
}

// The answer of the second node, while the first hangs.
std::string second_answer(Job job, const std::function<std::string(const Seat&)>& body) {
  job.awaited = 1;
  return job.run(body)[0];
}

TEST(GpuFailures, AnAsynchronousErrorCarriesTheLastWarning) {
  EXPECT_THAT(second_answer(faulty("async_error host=n1"), patient_all_reduce),
              AllOf(StartsWith("communication"), HasSubstr("NCCL error 6"),
                    HasSubstr("may be unrelated: NET/IB: Got completion from peer")));
}

TEST(GpuFailures, Nccl226LosesANetworkErrorAndHangs) {
  EXPECT_THAT(faulty("async_error host=n1", "2.26.5").run(&Seat::attempt),
              Each(StartsWith("timeout")));
}

TEST(GpuFailures, ADeadPeerIsNotThisRanksFault) {
  EXPECT_THAT(faulty("").run([](const Seat& seat) {
    seat.run(Collective::kAllReduce);
    if (seat.rank == 1) raise(SIGKILL);
    return patient_all_reduce(seat);
  }),
              ElementsAre(StartsWith("communication"), "died"));
}

TEST(GpuFailures, OnlyAnEccErrorInACollectiveBlamesTheGpu) {
  EXPECT_THAT(second_answer(faulty("device_error host=n1 code=214"), patient_all_reduce),
              AllOf(StartsWith("device"), HasSubstr("uncorrectable ECC")));
  for (const std::string code : {"220", "700", "719", "999"}) {
    EXPECT_THAT(second_answer(faulty("device_error host=n1 code=" + code), patient_all_reduce),
                StartsWith("communication"));
  }
}

TEST(GpuFailures, AFailedSetUpGivesNcclsWarning) {
  EXPECT_THAT(
      second_answer(faulty("init_fails host=n1 text=No space left on device"), patient_all_reduce),
      AllOf(StartsWith("communication: ncclCommInitRank"), HasSubstr("No space left on device")));
}

TEST(GpuFailures, NoMemoryIsThisRanksOwnFault) {
  for (const char* version : {"2.18.5", "2.28.9"}) {
    EXPECT_THAT((Job{.backend = version, .ranks = 1}.run([](const Seat& seat) {
                  return std::to_string(seat.run(Collective::kAllReduce, uint64_t{1} << 40));
                })),
                Each(AllOf(StartsWith("setup"), HasSubstr("out of memory"))));
  }
}

TEST(GpuFailures, Fp8ReductionsNeedHopperAndLeaveTheCommunicatorUsable) {
  EXPECT_THAT((Job{.environment = {{"STANDIN_SM", "80"}}}).run([](const Seat& seat) {
    try {
      return std::to_string(seat.run(Collective::kAllReduce, 64, DataType::kFloat8E4M3));
    } catch (const backend::BackendError& error) {
      return fmt::format("{} {}", name_of(error.kind),
                         seat.run(Collective::kAllGather, 64, DataType::kFloat8E4M3));
    }
  }),
              Each("unsupported 0"));
}

// Registers, runs a collective, and ends in order.
std::function<std::string(const Seat&)> registering(backend::Registration how) {
  return [how](const Seat& seat) {
    void* buffer = seat.backend.allocate(1 << 21);
    const backend::Registered outcome = seat.communicator.register_buffer(buffer, 1 << 21, how);
    const uint64_t wrong = seat.run(Collective::kAllToAll) + seat.run(Collective::kAllReduce);
    seat.communicator.close();
    seat.backend.release(buffer);
    return wrong == 0 ? name_of(outcome) : "wrong data";
  };
}

TEST(Registration, TellsEachVersionsOutcomesApart) {
  for (const auto& [version, faults, outcome] : std::vector<std::array<std::string, 3>>{
           {"2.26.5", "", "not_in_library"},
           {"rccl", "", "not_in_library"},
           {"2.27.7", "", "yes"},
           {"2.27.7", "window_null", "silently_not"},
           {"2.28.9", "", "yes"},
           {"2.28.9", "window_null", "silently_not"},
           {"2.28.9", "window_unsupported", "unsupported_here"},
           {"2.29.2", "", "yes"},
           {"2.29.2", "window_unsupported", "unsupported_here"}}) {
    const Job job{.backend = version, .environment = {{"STANDIN_FAULTS", faults}}};
    EXPECT_THAT(job.run(registering(backend::Registration::kWindow)), Each(outcome))
        << version << faults;
  }
  EXPECT_THAT(
      second_answer(faulty("window_fails host=n1"), registering(backend::Registration::kWindow)),
      StartsWith("communication: ncclCommWindowRegister"));
}

TEST(Registration, OfLocalBuffers) {
  const auto local = registering(backend::Registration::kLocal);
  EXPECT_THAT(Job{.backend = "2.18.5"}.run(local), Each("not_in_library"));
  EXPECT_THAT(Job{.backend = "2.26.5"}.run(local), Each("yes"));
  EXPECT_THAT((Job{.environment = {{"NCCL_LOCAL_REGISTER", "0"}}}).run(local),
              Each("silently_not"));
}

TEST(Registration, AndLaunchesWaitWhereTheUserForcesNonBlockingCalls) {
  for (const char* version : {"2.27.7", "2.28.9"}) {
    const Job job{.backend = version, .environment = {{"NCCL_COMM_BLOCKING", "0"}}};
    EXPECT_THAT(job.run(registering(backend::Registration::kWindow)), Each("yes"));
  }
}

}  // namespace
}  // namespace diag::test
