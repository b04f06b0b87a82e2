#include "backend/nccl/communicator.hpp"

#include <fmt/format.h>

#include <charconv>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace diag::backend {
namespace {

// A wait polls, since the host's clock times the operations. Once it has lasted this long, a
// short sleep between polls no longer shows in the result.
constexpr double kPollingS = 1;
constexpr double kNapS = 0.0005;

std::string id_to_text(const NcclUniqueId& id) {
  std::string text;
  for (const unsigned char byte : id.bytes) text += fmt::format("{:02x}", byte);
  return text;
}

NcclUniqueId id_from_text(const std::string& text) {
  NcclUniqueId id{};
  bool valid = text.size() == 2 * id.bytes.size();
  for (size_t i = 0; valid && i < id.bytes.size(); ++i) {
    const char* digits = text.data() + 2 * i;
    valid = std::from_chars(digits, digits + 2, id.bytes[i], 16).ptr == digits + 2;
  }
  if (!valid) throw BackendError(ErrorKind::kCommunication, "rank 0 sent no valid NCCL unique id");
  return id;
}

}  // namespace

template <class... Parameters, class... Arguments>
void GpuCommunicator::call(const Symbol<Parameters...>& symbol, Arguments... arguments) {
  device_.activity = Activity::kCollective;
  settle(symbol.name, symbol.function(arguments...));
}

// NCCL_COMM_BLOCKING=0 makes any communicator non-blocking, and some of its calls then return
// success while still running. Work is on the stream only once the state has settled.
void GpuCommunicator::settle(const char* call_name, int code) {
  if (code == kNcclSuccess || code == kNcclInProgress) {
    while ((code = state()) == kNcclInProgress) std::this_thread::yield();
  }
  if (code == kNcclSuccess) return;
  const std::string words = nccl_.describe(call_name, code);
  // NCCL_ALGO or NCCL_PROTO leaves the collective no way to run, and all ranks refuse it alike.
  if (code == kNcclInvalidUsage && contains(words, "algorithm/protocol")) {
    throw BackendError(ErrorKind::kUnsupported, words);
  }
  // NCCL's other codes do not tell a local cause from the echo of a peer's.
  throw BackendError(ErrorKind::kCommunication, words);
}

int GpuCommunicator::state() const {
  int state = kNcclSuccess;
  const int query = nccl_.get_async_error.function(comm_, &state);
  return query != kNcclSuccess ? query : state;
}

ConnectInfo GpuCommunicator::connect_info() {
  if (rank_ != 0) return {};
  NcclUniqueId id{};
  // This only picks an interface and listens on it, so no other rank can be the cause.
  if (const int code = nccl_.get_unique_id.function(&id); code != kNcclSuccess) {
    throw BackendError(ErrorKind::kSetup, nccl_.describe(nccl_.get_unique_id.name, code));
  }
  return {.to_all = id_to_text(id)};
}

void GpuCommunicator::connect(const ConnectInfo& received) {
  call(nccl_.init_rank, &comm_, ranks_, id_from_text(received.to_all), rank_);
  // With its last communicator, NCCL 2.27.3 to 2.27.5 closes a network plugin that is also a
  // tuner, such as EFA's, and the next communicator still calls it.
  keep_loaded_libraries();
}

Registered GpuCommunicator::register_buffer(void* data, uint64_t bytes, Registration how) {
  if (how == Registration::kNone) return Registered::kYes;
  if (how == Registration::kWindow) return register_window(data, bytes);
  if (!nccl_.register_local) return Registered::kNotInLibrary;
  void*& handle = registrations_.emplace_back(nullptr);
  call(nccl_.register_local, comm_, data, bytes, &handle);
  return handle != nullptr ? Registered::kYes : Registered::kSilentlyNot;
}

Registered GpuCommunicator::register_window(void* data, uint64_t bytes) {
  if (!nccl_.register_window) return Registered::kNotInLibrary;
  void*& window = windows_.emplace_back(nullptr);  // 2.28 may succeed and never write it
  call(nccl_.register_window, comm_, data, bytes, &window, kNcclSymmetricWindow);
  if (window == nullptr) {
    // From 2.29.2 this is how NCCL says that the communicator has no symmetric memory.
    const bool by_design = !nccl_.is_rccl && nccl_.version >= nccl_version(2, 29, 2);
    return by_design ? Registered::kUnsupportedHere : Registered::kSilentlyNot;
  }
  if (nccl_.is_rccl || nccl_.version / 100 != nccl_version(2, 28, 0) / 100) return Registered::kYes;
  // 2.28 says so by making an ordinary registration, whose handle is in host memory.
  unsigned type = 0;
  device_.runtime.pointer_attribute.function(&type, kPointerMemoryType, window);
  return type == kMemoryTypeDevice ? Registered::kYes : Registered::kUnsupportedHere;
}

// NCCL's own refusal would leave the communicator in doubt.
void GpuCommunicator::refuse_if_unsupported(const Operation& operation) const {
  if (operation.type != DataType::kFloat8E4M3 && operation.type != DataType::kFloat8E5M2) return;
  const auto refuse_if = [&](bool lacking, const char* reason) {
    if (!lacking) return;
    throw BackendError(ErrorKind::kUnsupported, name_of(operation.type) + " " + reason);
  };
  const bool reduction = reduces(operation.collective);
  if (nccl_.is_rccl) {
    refuse_if(nccl_.version < nccl_version(2, 21, 5), "needs RCCL 2.21.5 or later");
    // MI300's fp8 has another exponent bias, which sums and comparisons do not notice.
    refuse_if(reduction && (operation.op == RedOp::kProd || operation.op == RedOp::kAvg),
              "products and averages cannot be verified on AMD GPUs, whose encodings differ");
  } else {
    refuse_if(nccl_.version < nccl_version(2, 24, 3), "needs NCCL 2.24.3 or later");
    refuse_if(reduction && device_.architecture < 90, "reductions need a GPU of sm_90 or later");
  }
}

void GpuCommunicator::enqueue(const Operation& operation) {
  refuse_if_unsupported(operation);
  const auto enqueue_call = [&](const auto& symbol, auto... op_and_root) {
    call(symbol, operation.send, operation.receive, operation.count,
         static_cast<int>(operation.type), op_and_root..., comm_, device_.stream);
  };
  const int op = static_cast<int>(operation.op);
  switch (operation.collective) {
    case Collective::kAllReduce:
      return enqueue_call(nccl_.all_reduce, op);
    case Collective::kAllGather:
      return enqueue_call(nccl_.all_gather);
    case Collective::kReduceScatter:
      return enqueue_call(nccl_.reduce_scatter, op);
    case Collective::kBroadcast:
      return enqueue_call(nccl_.broadcast, operation.root);
    case Collective::kReduce:
      return enqueue_call(nccl_.reduce, op, operation.root);
    case Collective::kAllToAll:
      if (nccl_.all_to_all) return enqueue_call(nccl_.all_to_all);
      break;
    case Collective::kGather:
      if (nccl_.gather) return enqueue_call(nccl_.gather, operation.root);
      break;
    case Collective::kScatter:
      if (nccl_.scatter) return enqueue_call(nccl_.scatter, operation.root);
      break;
    case Collective::kSendRecv:
      break;
  }
  enqueue_as_transfers(operation);
}

void GpuCommunicator::enqueue_as_transfers(const Operation& operation) {
  const uint64_t block_bytes = operation.count * element_bytes(operation.type);
  const int type = static_cast<int>(operation.type);
  // The group is closed even after an error: an open one would swallow this thread's later calls.
  std::optional<std::string> error;
  const auto add = [&](const auto& symbol, auto* buffer, int block, int peer) {
    if (error) return;
    const int code = symbol.function(buffer + block * block_bytes, operation.count, type, peer,
                                     comm_, device_.stream);
    if (code != kNcclSuccess && code != kNcclInProgress) error = nccl_.describe(symbol.name, code);
  };
  const auto send = [&](int block, int to) {
    add(nccl_.send, static_cast<const char*>(operation.send), block, to);
  };
  const auto receive = [&](int block, int from) {
    add(nccl_.receive, static_cast<char*>(operation.receive), block, from);
  };

  using enum Collective;
  const Collective collective = operation.collective;
  const bool is_root = rank_ == operation.root;
  nccl_.group_start.function();  // only counts the depth
  if (collective == kSendRecv) {
    send(0, (rank_ + 1) % ranks_);
    receive(0, (rank_ + ranks_ - 1) % ranks_);
  }
  if (collective == kGather) send(0, operation.root);
  for (int peer = 0; peer < ranks_ && collective != kSendRecv; ++peer) {
    if (collective == kAllToAll || (collective == kScatter && is_root)) send(peer, peer);
    if (collective == kAllToAll || (collective == kGather && is_root)) receive(peer, peer);
  }
  if (collective == kScatter) receive(0, operation.root);
  if (!error) return call(nccl_.group_end);
  nccl_.group_end.function();
  throw BackendError(ErrorKind::kCommunication, *error);
}

void GpuCommunicator::enqueue_barrier() {
  enqueue({.collective = Collective::kAllReduce,
           .type = DataType::kFloat,
           .op = RedOp::kSum,
           .send = scratch_,
           .receive = scratch_,
           .count = 1});
}

void GpuCommunicator::enqueue_mark() {
  if (marks_ == events_.size()) {
    GpuEvent event = nullptr;
    device_.call(device_.runtime.event_create, &event, 0);
    events_.push_back(event);
  }
  device_.call(device_.runtime.event_record, events_[marks_++], device_.stream);
}

std::vector<double> GpuCommunicator::take_intervals_us() {
  std::vector<double> intervals_us;
  for (size_t i = 1; i < marks_; ++i) {
    float ms = 0;
    device_.call(device_.runtime.event_elapsed_ms, &ms, events_[i - 1], events_[i]);
    intervals_us.push_back(1e3 * ms);
  }
  marks_ = 0;
  return intervals_us;
}

bool GpuCommunicator::finished() {
  if (device_.is_idle()) {
    waiting_since_s_.reset();
    return true;
  }
  if (!waiting_since_s_) waiting_since_s_ = now_s();
  if (now_s() - *waiting_since_s_ < kPollingS) {
    std::this_thread::yield();  // to NCCL's proxy thread, which may share this core
  } else {
    sleep_s(kNapS);
  }
  return false;
}

void GpuCommunicator::check_async_error() { settle(nccl_.get_async_error.name, kNcclSuccess); }

void GpuCommunicator::close() {
  if (comm_ == nullptr) return;
  for (void* window : std::exchange(windows_, {})) {
    if (window != nullptr) call(nccl_.deregister_window, comm_, window);
  }
  for (void* handle : std::exchange(registrations_, {})) {
    if (handle != nullptr) call(nccl_.deregister_local, comm_, handle);
  }
  for (GpuEvent event : std::exchange(events_, {})) {
    device_.call(device_.runtime.event_destroy, event);
  }
  call(nccl_.finalize, comm_);
  const int code = nccl_.destroy.function(std::exchange(comm_, nullptr));
  if (code != kNcclSuccess) {
    throw BackendError(ErrorKind::kCommunication, nccl_.describe(nccl_.destroy.name, code));
  }
}

}  // namespace diag::backend
