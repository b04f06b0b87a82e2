// Sends and receives. A group posts all its sends, and then takes what it is to receive.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "collective/collective.hpp"
#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"

namespace standin {
namespace {

struct Transfer {
  bool sends;
  int peer;
  uint64_t bytes;
  Range range;
};

struct Group {
  int depth = 0;
  int error = kSuccess;
  Comm* comm = nullptr;
  Stream* stream = nullptr;
  std::vector<Transfer> transfers;
};

thread_local Group group;

// The time that this rank's link needs for all of the group that shares it with `one`.
double link_time_s(const Comm& comm, const Group& all, const Transfer& one,
                   const Conditions& conditions) {
  const Rates& rates = conditions.rates;
  if (one.peer == comm.rank) return one.bytes / rates.local / 4;
  const bool network = comm.over_network(comm.rank, one.peer);
  uint64_t bytes = 0;
  for (const Transfer& other : all.transfers) {
    if (other.sends == one.sends && other.peer != comm.rank &&
        comm.over_network(comm.rank, other.peer) == network) {
      bytes += other.bytes;
    }
  }
  if (!network) return bytes / rates.local;
  return bytes / (one.sends ? rates.nic_send : rates.nic_receive) /
         std::max<size_t>(conditions.nics.size(), 1);
}

double run_group(Comm& comm, const Group& all, double start_s) {
  std::vector<int> peers;
  std::array<uint64_t, 2> bytes{};  // received and sent
  for (const Transfer& one : all.transfers) {
    peers.push_back(one.peer);
    bytes[one.sends] += one.bytes;
  }
  const Conditions conditions =
      comm.apply_faults(comm.situation(peers, std::max(bytes[0], bytes[1])), *all.stream);

  for (const Transfer& one : all.transfers) {
    if (!one.sends) continue;
    Mailbox& box = comm.meeting->mail[comm.rank][one.peer];
    box.data = remote(one.range);
    box.bytes = one.bytes;
    box.start_s = start_s;
    box.sending_s = link_time_s(comm, all, one, conditions);
    box.corrupts = conditions.corrupts_sent && one.peer != comm.rank;
    ++box.posted;
    comm.ring(one.peer);
  }

  double end_s = start_s;
  for (const Transfer& one : all.transfers) {
    if (one.sends) continue;
    Mailbox& box = comm.meeting->mail[one.peer][comm.rank];
    comm.sleep_until([&] { return box.posted > box.taken; });
    if (box.bytes != one.bytes) {
      comm.state = warn(kInvalidUsage, fmt::format("rank {} sent {} bytes and {} were expected",
                                                   one.peer, box.bytes, one.bytes));
      comm.stall();
    }
    if (one.bytes > 0) {
      memmove(one.range.data(), comm.reach(box.data), one.bytes);
      if (box.corrupts || conditions.corrupts_received) corrupt(one.range.data(), one.bytes);
    }
    box.end_s = std::max(start_s, box.start_s) + latency_s(comm.over_network(comm.rank, one.peer)) +
                std::max(box.sending_s, link_time_s(comm, all, one, conditions));
    end_s = std::max(end_s, box.end_s);
    ++box.taken;
    comm.ring(one.peer);
  }

  for (const Transfer& one : all.transfers) {
    if (!one.sends) continue;
    const Mailbox& box = comm.meeting->mail[comm.rank][one.peer];
    comm.sleep_until([&] { return box.taken == box.posted; });
    end_s = std::max(end_s, box.end_s);
  }
  return end_s;
}

int add_transfer(bool sends, const void* data, size_t count, int type, int peer, Comm* comm,
                 Stream* stream) {
  if (const int code = check_ready(comm)) return code;
  if (const int code = comm->check_type(type, false)) return code;
  if (peer < 0 || peer >= comm->ranks) return warn(kInvalidArgument, "invalid peer");
  Transfer one{sends, peer, count * diag::element_bytes(static_cast<diag::DataType>(type))};
  if (const int code = comm->check_range(data, one.bytes, one.range)) return code;
  for (const Transfer& other : group.transfers) {
    if (group.comm != comm || group.stream != stream ||
        (other.sends == sends && other.peer == peer)) {
      return warn(kInvalidUsage,
                  "the stand-in's groups take one communicator, one stream, and one "
                  "transfer each way with a peer");
    }
  }
  group.comm = comm;
  group.stream = stream;
  group.transfers.push_back(one);
  return kSuccess;
}

}  // namespace

int group_start() {
  ++group.depth;
  return kSuccess;
}

int group_end() {
  if (group.depth == 0) return warn(kInvalidUsage, "ncclGroupEnd: not in a group call.");
  if (--group.depth > 0) return kSuccess;
  const Group all = std::exchange(group, {});
  if (all.error != kSuccess || all.transfers.empty()) return all.error;
  for (const Transfer& one : all.transfers) {
    if (const int code = all.comm->connect(one.peer, one.sends, 1)) return code;
  }
  return all.comm->launch(all.stream,
                          [all](double start_s) { return run_group(*all.comm, all, start_s); });
}

int enqueue_transfer(bool sends, const void* data, size_t count, int type, int peer, Comm* comm,
                     Stream* stream) {
  group_start();
  const int code = add_transfer(sends, data, count, type, peer, comm, stream);
  if (code != kSuccess) group.error = code;
  const int ended = group_end();
  return code != kSuccess ? code : ended;
}

int enqueue_exchange(const Call& call) {
  if (const int code = check_ready(call.comm)) return code;
  if (const int code = call.comm->check_type(call.type, false)) return code;
  const uint64_t block = call.count * diag::element_bytes(static_cast<diag::DataType>(call.type));
  const bool gather = call.collective == diag::Collective::kGather;
  const bool scatter = call.collective == diag::Collective::kScatter;
  const bool is_root = call.comm->rank == call.root;
  const auto add = [&](bool sends, const void* buffer, uint64_t offset, int peer) {
    enqueue_transfer(sends, static_cast<const char*>(buffer) + offset, call.count, call.type, peer,
                     call.comm, call.stream);
  };
  group_start();
  if (gather) add(true, call.send, 0, call.root);
  if (scatter) add(false, call.receive, 0, call.root);
  for (const int peer : call.comm->everyone()) {
    if (!gather && (!scatter || is_root)) add(true, call.send, peer * block, peer);
    if (!scatter && (!gather || is_root)) add(false, call.receive, peer * block, peer);
  }
  return group_end();
}

}  // namespace standin
