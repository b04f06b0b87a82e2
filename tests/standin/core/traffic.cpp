// What collectives and transfers have in common: checks, faults and rates.
#include <fmt/format.h>

#include <csignal>

#include "base/clock.hpp"
#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"
#include "standin/core/network.hpp"

namespace standin {

RemoteRange remote(const Range& range) {
  return range ? RemoteRange{range.allocation->memory.name, range.offset} : RemoteRange{};
}

// A high bit of an element of any type, which no tolerance hides.
void corrupt(char* data, uint64_t bytes) {
  if (bytes > 0) data[std::min(bytes / 2 | 7, bytes - 1)] ^= 0x10;
}

int Comm::check_type(int type, bool reduces) const {
  const int types = flavour.is_rccl || flavour.version >= 22403 ? 12 : 10;
  if (type < 0 || type >= types)
    return warn(kInvalidArgument, fmt::format("invalid type {}", type));
  if (type >= 10 && reduces && !flavour.is_rccl && architecture() < 90) {
    return warn(kInvalidArgument, "FP8 reduction support begins with sm90 capable devices.");
  }
  return kSuccess;
}

int Comm::check_range(const void* data, uint64_t bytes, Range& range) const {
  if (bytes == 0) return kSuccess;
  range = find_range(data, bytes);
  if (!range) {
    return warn(kInvalidArgument,
                fmt::format("{} bytes at {} are not in one device allocation", bytes, data));
  }
  if (range.allocation->device == device) return kSuccess;
  return warn(kInvalidArgument, fmt::format("buffer allocated on device {} mismatchs with NCCL "
                                            "device {}",
                                            range.allocation->device, device));
}

int Comm::launch(Stream* stream, Stream::Work work) {
  const int code = check_stream(stream);
  if (code != kOk && code != kInvalidHandle && code != kInvalidContext) {
    return warn(kCudaError, fmt::format("Cuda failure {}", code));
  }
  if (code != kOk || stream->device != device) {
    return warn(kInvalidArgument, "the stream is not one of the communicator's device");
  }
  return start([this, stream, work = std::move(work)] {
    ++unfinished;
    stream->run([self = shared_from_this(), work](double start_s) {
      double end_s = 0;
      try {
        end_s = work(start_s);
      } catch (const Aborted&) {
        end_s = diag::now_s();  // the kernel just exits, and the stream reports success
      }
      --self->unfinished;
      return end_s;
    });
    return kSuccess;
  });
}

Conditions Comm::apply_faults(const Situation& now, Stream& stream) {
  if (fault_of("crash", now)) raise(SIGABRT);
  if (fault_of("hang", now)) stall();
  if (const auto fault = fault_of("device_error", now)) {
    stream.fail(static_cast<int>(fault->number("code", 214)));
    throw Aborted();
  }
  auto error = fault_of("async_error", now);
  if (!error) error = fault_of("retries_run_out", now);
  if (error) {
    // NVIDIA's library meets this one itself, in its proxy.
    if (error->kind == "retries_run_out" && is_beside_real_nccl()) stall();
    for (int request = 0; flavour.version >= 23007 && request < 16; ++request) {
      warn(kRemoteError,
           fmt::format("NET/IB: Got CQE with error (devIndex=0, req={:#x}, comm={:#x} (send))",
                       0x7fabcd00 + request * 0x1f1, 0x7fab0000 + request * 0xa0),
           "transport/net_ib/p2p.cc:800");
    }
    const std::string usual = fmt::format(
        "NET/IB: Got completion from peer 192.0.2.2<40000> with status=IBV_WC_RETRY_EXC_ERR(12) "
        "opcode=IBV_WC_SEND(0) reqSize=0 vendor_err=129 req_type=Send hca {}",
        error->nic_among(now.nics));
    fail_in_proxy(static_cast<int>(error->number("code", kRemoteError)),
                  error->text("text", usual));
  }

  const double nic = 1e6 * number_setting("STANDIN_NIC_MBPS", 50);
  const double nvlink = 1e6 * number_setting("STANDIN_NVLINK_MBPS", 200);
  Conditions conditions{.rates = {nic, nic, member(rank).p2p ? nvlink : nvlink / 2},
                        .nics = now.nics};
  for (const Fault& fault : faults_of("slow", now)) {
    const double factor = fault.number("factor", 0.5);
    if (fault.text("direction") != "receive") conditions.rates.nic_send *= factor;
    if (fault.text("direction") != "send") conditions.rates.nic_receive *= factor;
    if (!fault.keys.contains("nic")) conditions.rates.local *= factor;
  }
  for (const Fault& fault : faults_of("corrupt", now)) {
    (fault.text("direction") == "send" ? conditions.corrupts_sent : conditions.corrupts_received) =
        true;
  }
  return conditions;
}

char* Comm::reach(const RemoteRange& range) {
  if (range.memory.pid == 0) return nullptr;
  const SharedMemory& theirs = mapped.try_emplace(range.memory.inode, range.memory).first->second;
  if (theirs.data == nullptr) stall();  // its process has died
  return theirs.data + range.offset;
}

double latency_s(bool network) {
  return 1e-6 * number_setting("STANDIN_LATENCY_US", 100) * (network ? 3 : 1);
}

}  // namespace standin
