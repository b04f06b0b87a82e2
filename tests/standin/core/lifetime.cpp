// Setting a communicator up and ending it.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/clock.hpp"
#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"
#include "standin/core/network.hpp"
#include "standin/core/settings.hpp"

namespace standin {
namespace {

std::mutex comms_mutex;
auto& comms = *new std::map<Comm*, std::shared_ptr<Comm>>;
auto& offered = *new std::map<uint64_t, std::shared_ptr<SharedMemory>>;  // by inode

int check_live(Comm* comm) {
  const std::lock_guard lock(comms_mutex);
  return comms.contains(comm) ? kSuccess : warn(kInvalidArgument, "corrupted comm object detected");
}

void forget(Comm* comm) {
  for (const Registration& kept : comm->registrations) --kept.range.allocation->registrations;
  close_network(comm->flavour.version);
  const std::lock_guard lock(comms_mutex);
  comms.erase(comm);
}

// The maker's own mapping if it is here, since the others find the memory by its descriptor.
std::shared_ptr<SharedMemory> open_meeting(const UniqueId& id) {
  SharedName name;
  memcpy(&name, id.bytes, sizeof name);
  const std::lock_guard lock(comms_mutex);
  if (auto own = offered.extract(name.inode)) return own.mapped();
  return std::make_shared<SharedMemory>(name);
}

int check_members(const Comm& comm) {
  const auto refuse = [](const std::string& why) {
    return warn(kInvalidUsage, why, "init.cc:800");
  };
  for (int a = 0; a < comm.ranks; ++a) {
    for (int b = 0; b < a; ++b) {
      const Member& one = comm.member(a);
      const Member& other = comm.member(b);
      if (one.ranks != other.ranks) return refuse("Bootstrap Root : mismatch in rank count");
      if (one.version != other.version) {
        return refuse(
            fmt::format("Mismatched NCCL version detected : rank {} version {} rank {} version {}",
                        a, one.version, b, other.version));
      }
      if (!comm.same_node(a, b)) continue;
      if (one.gpu == other.gpu) {
        return refuse(
            fmt::format("Duplicate GPU detected : rank {} and rank {} both on CUDA device {:x}", b,
                        a, (0x10 + one.gpu) << 12));
      }
      if (one.hca_setting != other.hca_setting) {
        return refuse(fmt::format("ranks {} and {} of one node differ in NCCL_IB_HCA", b, a));
      }
    }
  }
  return kSuccess;
}

// A graph file names GPUs, and each must be in the communicator.
int check_graph_file(const Comm& comm) {
  std::ifstream file(setting("NCCL_GRAPH_FILE"));
  for (std::string line; std::getline(file, line);) {
    int gpu = 0;
    if (sscanf(line.c_str(), " <gpu dev=\"%i\"", &gpu) != 1) continue;
    const auto is_it = [&](int rank) {
      return comm.same_node(comm.rank, rank) && comm.member(rank).gpu == gpu;
    };
    if (std::ranges::any_of(comm.everyone(), is_it)) continue;
    return warn(kSystemError, fmt::format("XML Import Channel : dev {} not found.", gpu),
                "graph/search.cc:850");
  }
  return kSuccess;
}

// A node's first rank makes the multicast group, which NCCL uses from three GPUs on.
int set_up_nvls(const Comm& comm) {
  std::vector<int> near = comm.everyone();
  std::erase_if(near, [&](int rank) { return comm.over_network(comm.rank, rank); });
  if (near.size() < 3 || near[0] != comm.rank || !is_on("nvls") || !is_on("p2p")) return kSuccess;
  if (!fault_of("nvls_fails", comm.situation({}, {}))) return kSuccess;
  return warn(kCudaError, "Cuda failure 1 'invalid argument'", "transport/nvls.cc:59");
}

// A rank that fails on its own leaves the others waiting.
int set_up_transports(const Comm& comm) {
  if (!is_beside_real_nccl()) {
    if (const int code = check_graph_file(comm)) return code;
    if (const int code = set_up_nvls(comm)) return code;
  }
  if (comm.ranks == 1) return kSuccess;
  const Situation situation = comm.situation(comm.everyone(), {});
  if (fault_of("init_hangs", situation)) hang();
  const auto fault = fault_of("init_fails", situation);
  if (!fault) return kSuccess;
  const std::string text = fault->text("text", "Cuda failure 999 'unknown error'");
  const int code = static_cast<int>(fault->number("code", kSystemError));
  // The text may bring its own place, as a line of a real log does.
  const size_t mark = text.find(" NCCL WARN ");
  if (mark == std::string::npos) return warn(code, text, "init.cc:1400");
  return warn(code, text.substr(mark + 11), text.substr(0, mark));
}

int join(Comm& comm) {
  Member& self = comm.member(comm.rank);
  if (self.pid.exchange(getpid()) != 0) {
    return warn(kInvalidUsage,
                fmt::format("Bootstrap Root : rank {} has already checked in", comm.rank));
  }
  info("INIT", "NCCL version " + version_text(comm.flavour.version) + "+stand-in");
  self.ranks = comm.ranks;
  self.version = comm.flavour.version;
  self.gpu = comm.device;
  self.p2p = is_on("p2p");
  self.mnnvl = setting("STANDIN_MNNVL") == "1" && self.p2p && is_on("mnnvl");
  self.windows = setting("NCCL_WIN_ENABLE") != "0" && setting("NCCL_CUMEM_ENABLE") != "0" &&
                 !fault_of("window_unsupported", comm.situation({}, {}));
  store(self.node, node_name());
  store(self.hca_setting, setting("NCCL_IB_HCA"));
  comm.meet();
  if (const int code = check_members(comm)) return code;
  if (const int code = set_up_transports(comm)) return code;
  comm.meet();
  info("INIT", fmt::format("ncclCommInitRank comm {} rank {} nranks {} cudaDev {} nvmlDev {} busId "
                           "{:x} commId {:#x} - Init COMPLETE",
                           fmt::ptr(&comm), comm.rank, comm.ranks, comm.device, comm.device,
                           (0x10 + comm.device) << 12, comm.memory->name.inode));
  return kSuccess;
}

}  // namespace

int make_unique_id(UniqueId* id) {
  load_conf_files();
  const auto memory = std::make_shared<SharedMemory>(sizeof(Meeting));
  *id = {};
  memcpy(id->bytes, &memory->name, sizeof memory->name);
  const std::lock_guard lock(comms_mutex);
  offered[memory->name.inode] = memory;
  return kSuccess;
}

int init_rank(Flavour flavour, Comm** handle, int ranks, const UniqueId& id, int rank) {
  if (rank < 0 || rank >= ranks || ranks > kMostRanks) {
    return warn(kInvalidArgument, fmt::format("Invalid rank requested : {}/{}", rank, ranks));
  }
  if (current_device() < 0) return warn(kCudaError, "no device is current");
  load_conf_files();
  set_log_version(flavour.version);
  // Every id then names one address, where communicators that start together collide.
  if (is_on("NCCL_COMM_ID") && ranks > 1 && !is_beside_real_nccl()) {
    return warn(
        kInternalError,
        fmt::format("Bootstrap Root : rank {} of {} ranks has already checked in", rank, ranks),
        "bootstrap.cc:336");
  }
  const auto comm = std::make_shared<Comm>();
  comm->flavour = flavour;
  comm->rank = rank;
  comm->ranks = ranks;
  comm->device = current_device();
  comm->memory = open_meeting(id);
  if (comm->memory->data == nullptr) {
    return warn(kRemoteError, "socketPollConnect: connect returned Connection refused",
                "misc/socket.cc:600");
  }
  comm->meeting = reinterpret_cast<Meeting*>(comm->memory->data);
  {
    const std::lock_guard lock(comms_mutex);
    comms[*handle = comm.get()] = comm;
  }
  open_network(flavour.version);
  return comm->start([raw = comm.get()] { return raw->state = join(*raw); });
}

int check_ready(Comm* comm) {
  if (const int code = check_live(comm)) return code;
  if (comm->deferred) {
    return comm->state = warn(kInvalidArgument,
                              "Attempt to use communicator before the previous "
                              "operation returned ncclSuccess");
  }
  if (comm->finalized) return warn(kInvalidArgument, "the communicator is finalized");
  return comm->state;
}

int async_error(Comm* comm, int* state) {
  if (const int code = check_live(comm)) return code;
  if (comm->deferred && --comm->polls_left == 0) {
    if (const int code = std::exchange(comm->deferred, nullptr)()) comm->state = code;
  }
  *state = comm->deferred && comm->state == kSuccess ? kInProgress : comm->state.load();
  return kSuccess;
}

int finalize_comm(Comm* comm) {
  if (const int code = check_ready(comm)) return code;
  if (comm->unfinished > 0) return warn(kInvalidUsage, "finalized with work on its stream");
  comm->finalized = true;
  return comm->start([] { return kSuccess; });
}

int destroy_comm(Comm* comm) {
  if (const int code = check_live(comm)) return code;
  if (comm->state != kSuccess || comm->deferred || comm->unfinished > 0) {
    return warn(kInvalidUsage, "a failed or busy communicator must be aborted, not destroyed");
  }
  comm->member(comm->rank).left = true;
  forget(comm);
  return kSuccess;
}

int abort_comm(Comm* comm) {
  if (const int code = check_live(comm)) return code;
  if (fault_of("abort_hangs", comm->situation({}, {}))) hang();
  comm->aborted = true;
  comm->ring(comm->rank);
  while (comm->unfinished > 0) diag::sleep_s(0.001);
  forget(comm);
  return kSuccess;
}

}  // namespace standin
