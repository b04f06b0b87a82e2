// Other tests trust the stand-in to refuse misuse and to play its faults, so that is tested too.
#include <unistd.h>

#include <future>

#include "backend/device/device.hpp"
#include "backend/nccl/nccl.hpp"
#include "base/stats.hpp"
#include "job.hpp"

namespace diag::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string enqueue_floats(const Seat& seat, const void* send, void* receive, uint64_t count) {
  seat.communicator.enqueue({.op = RedOp::kSum, .send = send, .receive = receive, .count = count});
  seat.wait();
  return "accepted";
}

TEST(Standin, RefusesBadBuffers) {
  const auto outcome = [](const std::function<std::string(const Seat&, float*)>& body) {
    return Job{.ranks = 1}.run([&](const Seat& seat) {
      return body(seat, static_cast<float*>(seat.backend.allocate(400)));
    })[0];
  };
  EXPECT_EQ(outcome([](auto& seat, float* p) { return enqueue_floats(seat, p, p, 100); }),
            "accepted");
  EXPECT_THAT(outcome([](auto& seat, float* p) { return enqueue_floats(seat, p, p, 101); }),
              HasSubstr("not in one device allocation"));
  EXPECT_THAT(outcome([](auto& seat, float* p) { return enqueue_floats(seat, p, p + 1, 50); }),
              HasSubstr("overlap"));
  EXPECT_THAT(outcome([](auto& seat, float* p) { return enqueue_floats(seat, &seat, p, 1); }),
              HasSubstr("not in one device allocation"));
  EXPECT_THAT(outcome([](auto& seat, float* p) {
                DeviceInfo info;
                const backend::Device other(backend::Runtime::cuda(), 1, info);
                return enqueue_floats(seat, p, seat.backend.allocate(4), 1);
              }),
              HasSubstr("allocated on device 1"));
}

TEST(Standin, RefusesRanksThatDisagree) {
  EXPECT_THAT(Job{.awaited = 0}.run([](const Seat& seat) {
    return std::to_string(
        seat.run(seat.rank == 0 ? Collective::kAllReduce : Collective::kAllGather));
  }),
              Each(HasSubstr("different collectives")));
  Job job{.before_opening = [](int rank) { setenv("NCCL_IB_HCA", rank ? "mlx5_1" : "mlx5_0", 1); }};
  EXPECT_THAT(job.run(&Seat::attempt), Each(HasSubstr("differ in NCCL_IB_HCA")));
  EXPECT_THAT((Job{.environment = {{"STANDIN_GPUS", "1"}}}).run(&Seat::attempt),
              Each(HasSubstr("Duplicate GPU")));
}

// Hangs one operation through NCCL's own calls, and says what destroying and aborting then do.
std::string abort_a_hang() {
  load_standin_drivers();
  DeviceInfo info;
  const backend::Nccl nccl(BackendKind::kNccl, standin_nccl(), info);
  backend::Device device(backend::Runtime::cuda(), 0, info);
  backend::Symbol<backend::NcclComm> abort;
  abort.require(nccl.library, "ncclCommAbort");
  backend::NcclUniqueId id{};
  backend::NcclComm comm = nullptr;
  void* data = nullptr;
  nccl.get_unique_id.function(&id);
  nccl.init_rank.function(&comm, 1, id, 0);
  nccl.allocate.function(&data, 8);
  nccl.all_gather.function(data, data, 8, 0, comm, device.stream);
  if (nccl.destroy.function(comm) == backend::kNcclSuccess) return "destroyed while busy";
  auto& aborting = *new std::future(std::async(std::launch::async, abort.function, comm));
  const bool stuck = get_env("STANDIN_FAULTS") != "hang";
  if (aborting.wait_for(std::chrono::milliseconds(stuck ? 100 : 60'000)) !=
      std::future_status::ready) {
    return "stuck";
  }
  device.synchronize();
  return nccl.finalize.function(comm) == backend::kNcclSuccess ? "used after its end" : "aborted";
}

TEST(Standin, AbortEndsAHangUnlessItHangsItself) {
  EXPECT_EQ(in_child({{"STANDIN_FAULTS", "hang"}}, abort_a_hang), "aborted");
  EXPECT_EQ(in_child({{"STANDIN_FAULTS", "hang; abort_hangs"}}, abort_a_hang), "stuck");
}

TEST(Standin, AFaultEndsWithItsFeature) {
  const auto wrong = [](const Seat& seat) {
    return std::to_string(seat.run(Collective::kAllReduce));
  };
  for (const auto& [feature, name, off] :
       std::vector<std::array<std::string, 3>>{{"gpudirect", "NCCL_NET_GDR_LEVEL", "LOC"},
                                               {"p2p", "NCCL_P2P_DISABLE", "1"},
                                               {"nvls", "NCCL_NVLS_ENABLE", "0"},
                                               {"mnnvl", "NCCL_MNNVL_ENABLE", "0"},
                                               {"ll128", "NCCL_PROTO", "^LL128"}}) {
    Job job{.environment = {{"STANDIN_FAULTS", "corrupt gpu=1 direction=send while=" + feature}}};
    EXPECT_THAT(job.run(wrong), ElementsAre("1", "0")) << feature;
    job.environment[name] = off;
    EXPECT_THAT(job.run(wrong), Each("0")) << feature;
  }
}

// Events hold modelled times, and an interval is longer only if its work was enqueued late.
TEST(Standin, ASlowNicIsSlowOneWay) {
  const Job job{
      .ranks_per_node = 1,
      .environment = {{"STANDIN_FAULTS", "slow host=n1 nic=mlx5_0 direction=send factor=0.25"},
                      {"STANDIN_LATENCY_US", "0"}}};
  const auto answers = job.run([](const Seat& seat) {
    void* data = seat.backend.allocate(100'000);
    std::vector<double> shortest_us;
    for (const int root : {0, 1}) {
      for (int i = 0; i < 10; ++i) {
        seat.communicator.enqueue(
            {Collective::kBroadcast, DataType::kInt8, {}, root, data, data, 100'000});
        seat.communicator.enqueue_mark();
      }
      seat.wait();
      shortest_us.push_back(quantile(seat.communicator.take_intervals_us(), 0));
    }
    return fmt::format("{:.0f}", fmt::join(shortest_us, " "));
  });
  EXPECT_THAT(answers, Each("2000 8000"));
}

TEST(Standin, LogsThePathThatItsSettingsChoose) {
  const auto log_of = [](Environment environment) {
    const TempDir folder;
    environment.insert({{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_FILE", folder / "%p"}});
    return Job{.ranks = 4, .ranks_per_node = 2, .environment = environment}.run(
        [&](const Seat& seat) {
          seat.run(Collective::kAllReduce);
          return read_text(folder / std::to_string(getpid()), 1 << 20);
        })[1];
  };
  EXPECT_THAT(log_of({}), AllOf(HasSubstr("1[1] -> 3[1] [send] via NET/IB/1/GDRDMA\n"),
                                HasSubstr("1[1] -> 0[0] via P2P/CUMEM\n")));
  EXPECT_THAT(log_of({{"NCCL_IB_HCA", "=mlx5_3:1"}, {"NCCL_NET_GDR_LEVEL", "LOC"}}),
              AllOf(HasSubstr("Using [0]mlx5_3:1/IB [RO]"), HasSubstr("via NET/IB/0\n")));
  EXPECT_THAT(log_of({{"STANDIN_NICS", "0"}, {"NCCL_P2P_DISABLE", "1"}}),
              AllOf(HasSubstr("via NET/Socket/0"), HasSubstr("via SHM/")));
  EXPECT_THAT(log_of({{"STANDIN_MNNVL", "1"}}),
              AllOf(HasSubstr("P2P/MNNVL"), Not(HasSubstr("via NET"))));
}

}  // namespace
}  // namespace diag::test
