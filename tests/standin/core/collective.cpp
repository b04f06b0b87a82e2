// Operations of all ranks together. Each posts its part, and rank 0 moves all the data.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.hpp"
#include "collective/collective.hpp"
#include "collective/host_data.hpp"
#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"
#include "standin/core/network.hpp"
#include "standin/core/settings.hpp"

namespace standin {
namespace {

using diag::Collective;

struct Shape {
  uint64_t block;  // the bytes of `count` elements
  uint64_t send;
  uint64_t receive;
};

Shape shape_of(const Call& call, int rank, int ranks) {
  const uint64_t block = call.count * diag::element_bytes(static_cast<diag::DataType>(call.type));
  switch (call.collective) {
    case Collective::kAllGather:
      return {block, block, block * ranks};
    case Collective::kReduceScatter:
      return {block, block * ranks, block};
    case Collective::kBroadcast:
      return {block, rank == call.root ? block : 0, block};
    case Collective::kReduce:
      return {block, block, rank == call.root ? block : 0};
    default:
      return {block, block, block};
  }
}

// Slice by slice through a small buffer, which also makes it right in place.
void reduce_into(const Call& call, const std::vector<char*>& inputs, uint64_t input_offset,
                 const std::vector<char*>& outputs) {
  const auto type = static_cast<diag::DataType>(call.type);
  const auto op = static_cast<diag::RedOp>(call.op);
  const uint64_t width = diag::element_bytes(type);
  std::array<uint64_t, 4096> total;
  for (uint64_t at = 0; at < call.count * width; at += sizeof total) {
    const uint64_t bytes = std::min<uint64_t>(sizeof total, call.count * width - at);
    memcpy(total.data(), inputs[0] + input_offset + at, bytes);
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      diag::reduce_on_host(type, op, total.data(), total.data(), inputs[rank] + input_offset + at,
                           bytes / width);
    }
    if (op == diag::RedOp::kAvg)
      diag::finish_average(type, total.data(), bytes / width, inputs.size());
    for (char* output : outputs) {
      if (output != nullptr) memcpy(output + at, total.data(), bytes);
    }
  }
}

void move_data(Comm& comm, const Call& call) {
  std::vector<char*> inputs;
  std::vector<char*> outputs;
  bool corrupted = false;
  for (const int rank : comm.everyone()) {
    const Part& part = comm.member(rank).part;
    inputs.push_back(comm.reach(part.send));
    outputs.push_back(comm.reach(part.receive));
    corrupted = corrupted || (part.corrupts && inputs.back() != nullptr);
  }
  const uint64_t block = shape_of(call, 0, comm.ranks).block;
  if (call.collective == Collective::kAllReduce || call.collective == Collective::kReduce) {
    reduce_into(call, inputs, 0, outputs);
  }
  for (const int rank : comm.everyone()) {
    if (call.collective == Collective::kReduceScatter) {
      reduce_into(call, inputs, rank * block, {outputs[rank]});
    } else if (call.collective == Collective::kBroadcast) {
      memmove(outputs[rank], inputs[call.root], block);
    } else if (call.collective == Collective::kAllGather) {
      for (char* output : outputs) memmove(output + rank * block, inputs[rank], block);
    }
  }
  for (const int rank : comm.everyone()) {
    if (!corrupted || comm.member(rank).part.corrupts) continue;
    corrupt(outputs[rank], shape_of(call, rank, comm.ranks).receive);
  }
}

// A ring runs at its slowest link, over as many rails as the poorest node has NICs in use.
double modelled_s(const Comm& comm, const Call& call, uint64_t bytes) {
  if (comm.ranks == 1) return latency_s(false) + bytes / comm.member(0).part.rates.local / 4;
  const bool network = !comm.one_domain();
  const bool one_way = call.collective == Collective::kBroadcast && comm.ranks == 2;
  double rate = HUGE_VAL;
  for (const int rank : comm.everyone()) {
    const Rates& rates = comm.member(rank).part.rates;
    std::set<std::string> rails;
    for (const int peer : comm.everyone()) {
      if (comm.over_network(rank, peer)) continue;
      for (const std::string& nic : diag::split(comm.member(peer).part.nics.data())) {
        rails.insert(fmt::format("{} {}", comm.member(peer).node.data(), nic));
      }
      if (peer != rank) rate = std::min(rate, rates.local);
    }
    if (!network) continue;
    const size_t width = std::max<size_t>(rails.size(), 1);
    if (!one_way || rank == call.root) rate = std::min(rate, width * rates.nic_send);
    if (!one_way || rank != call.root) rate = std::min(rate, width * rates.nic_receive);
  }
  return latency_s(network) + bytes * diag::bus_factor(call.collective, comm.ranks) / rate;
}

void conduct(Comm& comm, const Call& call, uint64_t bytes) {
  comm.sleep_until([&] { return comm.meeting->stream_arrivals >= comm.collectives * comm.ranks; });
  double start_s = 0;
  for (const int rank : comm.everyone()) {
    const Part& part = comm.member(rank).part;
    start_s = std::max(start_s, part.start_s);
    if (part.signature == comm.member(0).part.signature) continue;
    comm.state =
        warn(kInvalidUsage, fmt::format("ranks 0 and {} called different collectives", rank));
    comm.stall();
  }
  move_data(comm, call);
  comm.meeting->end_s = start_s + modelled_s(comm, call, bytes);
  comm.meeting->collectives_done = comm.collectives;
  for (int rank = 1; rank < comm.ranks; ++rank) comm.ring(rank);
}

const char* function_name(Collective collective) {
  const std::array names = {"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"};
  return names.at(static_cast<size_t>(collective));
}

// Before 2.24 NCCL falls back to a ring. Only all_reduce has another algorithm here, a tree.
int check_algorithm(const Comm& comm, Collective collective) {
  const char* name = function_name(collective);
  if (comm.flavour.version < 22400 || comm.ranks == 1 || is_beside_real_nccl() ||
      is_allowed("NCCL_ALGO", name, "Ring") ||
      (collective == Collective::kAllReduce && is_allowed("NCCL_ALGO", name, "Tree"))) {
    return kSuccess;
  }
  return warn(kInvalidUsage,
              fmt::format("{} available for function {} with datatype ncclInt8. NCCL_ALGO was set "
                          "to {}.",
                          comm.flavour.version < 23200 ? "Error : no algorithm/protocol"
                                                       : "No algorithm/protocol nor symKernelId",
                          name, setting("NCCL_ALGO")));
}

bool in_symmetric_window(const Comm& comm, const Range& range) {
  return std::any_of(comm.registrations.begin(), comm.registrations.end(), [&](const auto& kept) {
    return kept.is_window && kept.range.allocation == range.allocation;
  });
}

void log_tuning(const Comm& comm, const Call& call, const Range& send, const Range& receive,
                uint64_t bytes) {
  if (comm.rank != 0 || comm.ranks == 1) return;
  const char* name = function_name(call.collective);
  const auto type = static_cast<diag::DataType>(call.type);
  const bool narrow_sum = call.op == static_cast<int>(diag::RedOp::kSum) &&
                          type >= diag::DataType::kHalf && type != diag::DataType::kDouble;
  const bool has_kernel =
      call.collective == Collective::kAllGather || (narrow_sum && !diag::has_root(call.collective));
  if (has_kernel && comm.one_domain() && in_symmetric_window(comm, send) &&
      in_symmetric_window(comm, receive)) {
    info("TUNING", fmt::format("{0} [Symmetric]: {1} Bytes -> Kernel {0}_LL nchannels 1 nthreads "
                               "512 nWorks 1",
                               name, bytes));
  } else {
    info("TUNING", fmt::format("{}: {} Bytes -> Algo RING proto SIMPLE channel{{Lo..Hi}}={{0..0}}",
                               name, bytes));
  }
}

// Buffers may overlap only where NCCL's in-place form puts them.
bool overlaps_wrongly(const Call& call, const Shape& shape, int rank) {
  const auto send = reinterpret_cast<uintptr_t>(call.send);
  const auto receive = reinterpret_cast<uintptr_t>(call.receive);
  if (shape.send == 0 || shape.receive == 0) return false;
  if (send + shape.send <= receive || receive + shape.receive <= send) return false;
  if (call.collective == Collective::kAllGather) return send != receive + rank * shape.block;
  if (call.collective == Collective::kReduceScatter) return receive != send + rank * shape.block;
  return send != receive;
}

}  // namespace

int enqueue_collective(const Call& call) {
  if (const int code = check_ready(call.comm)) return code;
  Comm& comm = *call.comm;
  if (const int code = comm.check_type(call.type, diag::reduces(call.collective))) return code;
  if (call.op < 0 || call.op > 4) return warn(kInvalidArgument, "invalid reduction operation");
  if (call.root < 0 || call.root >= comm.ranks) return warn(kInvalidArgument, "invalid root");
  if (call.count == 0) return kSuccess;
  const Shape shape = shape_of(call, comm.rank, comm.ranks);
  Range send;
  Range receive;
  if (const int code = comm.check_range(call.send, shape.send, send)) return code;
  if (const int code = comm.check_range(call.receive, shape.receive, receive)) return code;
  if (overlaps_wrongly(call, shape, comm.rank)) return warn(kInvalidArgument, "buffers overlap");

  const uint64_t bytes = std::max(shape.send, shape.receive);
  if (const int code = check_algorithm(comm, call.collective)) return code;
  if (const int code = comm.connect_ring()) return code;
  log_tuning(comm, call, send, receive, bytes);
  return comm.launch(call.stream, [=, &comm](double start_s) {
    Situation now = comm.situation(comm.everyone(), bytes);
    now.type = diag::name_of(static_cast<diag::DataType>(call.type));
    const Conditions conditions = comm.apply_faults(now, *call.stream);
    comm.member(comm.rank).part = {
        .signature = {uint64_t(call.collective), call.count, uint64_t(call.type), uint64_t(call.op),
                      uint64_t(call.root)},
        .send = remote(send),
        .receive = remote(receive),
        .start_s = start_s,
        .rates = conditions.rates,
        .corrupts = conditions.corrupts_sent};
    store(comm.member(comm.rank).part.nics, fmt::format("{}", fmt::join(conditions.nics, " ")));
    if (++comm.meeting->stream_arrivals == ++comm.collectives * comm.ranks) comm.ring(0);
    if (comm.rank == 0) conduct(comm, call, bytes);
    comm.sleep_until([&] { return comm.meeting->collectives_done >= comm.collectives; });
    if (conditions.corrupts_received && receive) corrupt(receive.data(), shape.receive);
    return comm.meeting->end_s;
  });
}

}  // namespace standin
