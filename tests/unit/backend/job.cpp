#include "job.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "backend/gloo/cpu_backend.hpp"
#include "backend/nccl/gpu_backend.hpp"
#include "base/clock.hpp"
#include "base/library.hpp"

namespace diag::test {
namespace {

std::string outcome_of(const std::function<std::string()>& body) try {
  return body();
} catch (const backend::BackendError& error) {
  return name_of(error.kind) + ": " + error.what();
} catch (const std::exception& error) {
  return error.what();
}

// It stays alive after its answer, since a rank's exit would be an error to its peers.
class Child {
 public:
  Child(std::string answer_path, const Environment& environment,
        const std::function<std::string()>& body)
      : path_(std::move(answer_path)) {
    fflush(nullptr);
    if ((pid_ = check_errno(fork(), "fork")) > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
    write_atomically(path_, outcome_of(body));
    for (;;) pause();
  }
  Child(const Child&) = delete;
  ~Child() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  std::string answer() {
    for (const double deadline_s = now_s() + 120; !std::filesystem::exists(path_); sleep_s(0.002)) {
      if (now_s() > deadline_s) return "no answer";
      if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) {
        pid_ = -1;
        return "died";
      }
    }
    return read_text(path_, 1 << 20);
  }

 private:
  std::string path_;
  pid_t pid_;
};

backend::ConnectInfo exchange_offers(const TempDir& folder, const backend::ConnectInfo& own,
                                     int rank, int ranks) {
  write_atomically(folder / fmt::format("offer{}", rank),
                   dump(Json::array({own.to_all, own.to_each})));
  backend::ConnectInfo received;
  for (int from = 0; from < ranks; ++from) {
    const std::string path = folder / fmt::format("offer{}", from);
    while (!std::filesystem::exists(path)) sleep_s(0.002);
    const Json theirs = Json::parse(read_text(path, 1 << 20));
    if (from == 0) received.to_all = theirs[0];
    if (!theirs[1].empty()) received.to_each.push_back(theirs[1][rank]);
  }
  return received;
}

std::unique_ptr<backend::Backend> open_named(const std::string& name, int local_rank) {
  if (name == "cpu") return backend::open_cpu_backend("lo");
  load_standin_drivers();
  DeviceInfo info;
  if (name != "rccl") {
    return backend::open_gpu_backend({BackendKind::kNccl, standin_nccl(name), local_rank}, info);
  }
  return backend::open_gpu_backend(
      {BackendKind::kRccl, kStandinFolder + "/librccl.so.1", local_rank}, info);
}

// The patterns that make up a rank's output, in equal parts. None if it has no output.
std::vector<Pattern> expected_parts(const backend::Operation& operation, const Pattern& own) {
  const auto of = [&](int rank, uint64_t block) {
    Pattern part = own;
    part.rank = rank;
    part.first_index = block * operation.count;
    return part;
  };
  using enum Collective;
  const Collective collective = operation.collective;
  if ((collective == kReduce || collective == kGather) && own.rank != operation.root) return {};
  if (reduces(collective))
    return {of(kReducedOverRanks, collective == kReduceScatter ? own.rank : 0)};
  if (collective == kBroadcast) return {of(operation.root, 0)};
  if (collective == kScatter) return {of(operation.root, own.rank)};
  if (collective == kSendRecv) return {of((own.rank + own.ranks - 1) % own.ranks, 0)};
  std::vector<Pattern> parts(own.ranks);
  for (int from = 0; from < own.ranks; ++from) {
    parts[from] = of(from, collective == kAllToAll ? own.rank : 0);
  }
  return parts;
}

uint64_t run_verified(const Seat& seat, backend::Operation operation, uint64_t bytes, bool in_place,
                      double timeout_s) {
  const uint64_t width = element_bytes(operation.type);
  const Layout layout =
      layout_of(operation.collective, operation.type, bytes, seat.rank, seat.ranks);
  const std::array buffers = {seat.backend.allocate(bytes), seat.backend.allocate(bytes)};
  char* receive = static_cast<char*>(buffers[0]);
  char* send = in_place ? receive + layout.send_offset * width : static_cast<char*>(buffers[1]);
  if (in_place) receive += layout.receive_offset * width;
  operation.root = has_root(operation.collective) ? seat.ranks - 1 : 0;
  operation.send = send;
  operation.receive = receive;
  operation.count = layout.count;

  const Pattern own{operation.type, operation.op, seat.ranks, seat.rank, bytes};
  const std::vector<Pattern> parts = expected_parts(operation, own);
  for (size_t i = 0; i < parts.size(); ++i) {
    Pattern unwritten = parts[i];
    unwritten.inverted = true;
    seat.backend.fill(receive + i * layout.count * width, layout.count, unwritten);
  }
  seat.backend.fill(send, layout.send, own);
  seat.communicator.enqueue(operation);
  seat.wait(timeout_s);
  uint64_t wrong = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    wrong += seat.backend.verify(receive + i * layout.count * width, layout.count, parts[i]).wrong;
  }
  for (void* buffer : buffers) seat.backend.release(buffer);
  return wrong;
}

}  // namespace

void Seat::wait(double timeout_s) const { backend::wait_for(communicator, now_s() + timeout_s); }

uint64_t Seat::run(Collective collective, uint64_t bytes, DataType type, RedOp op,
                   bool in_place) const {
  return run_verified(*this, {collective, type, reduces(collective) ? op : RedOp::kNone}, bytes,
                      in_place, 60);
}

std::string Seat::attempt() const {
  return fmt::format("{} wrong", run_verified(*this, {.op = RedOp::kSum}, 4000, false, 0.3));
}

std::vector<std::string> Job::run(const std::function<std::string(const Seat&)>& body) const {
  const TempDir folder;
  std::vector<std::unique_ptr<Child>> children(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    Environment settings = environment;
    settings.insert(
        {{"STANDIN_GPUS", "8"}, {"NCCL_HOSTID", fmt::format("n{}", rank / ranks_per_node)}});
    children[rank] = std::make_unique<Child>(folder / std::to_string(rank), settings, [&] {
      if (before_opening) before_opening(rank);
      // Never destroyed, as in a worker that has met an error.
      backend::Backend& opened = *open_named(backend, rank % ranks_per_node).release();
      backend::Communicator& communicator = *opened.make_communicator(rank, ranks).release();
      communicator.connect(exchange_offers(folder, communicator.connect_info(), rank, ranks));
      return body({rank, ranks, opened, communicator});
    });
  }
  if (awaited >= 0) return {children[awaited]->answer()};
  std::vector<std::string> answers(ranks);
  // From the last, so that a test can kill that one and have it reaped.
  for (int rank = ranks - 1; rank >= 0; --rank) answers[rank] = children[rank]->answer();
  return answers;
}

std::string in_child(const Environment& environment, const std::function<std::string()>& body) {
  const TempDir folder;
  return Child(folder / "answer", environment, body).answer();
}

void load_standin_drivers() {
  for (const char* name : {"/libcuda.so.1", "/libamdhip64.so.6"}) {
    const Library loaded(kStandinFolder + name);
  }
}

}  // namespace diag::test
