#pragma once

#include <deque>

#include "backend/device/device.hpp"
#include "backend/nccl/nccl.hpp"

namespace diag::backend {

// A blocking NCCL communicator, as nccl-tests uses. It is never aborted: ncclCommAbort is unsafe
// on such a communicator and can hang on any, so a failed one ends with its process.
class GpuCommunicator final : public Communicator {
 public:
  // `scratch` is four bytes of device memory for barriers.
  GpuCommunicator(const Nccl& nccl, Device& device, void* scratch, int rank, int ranks)
      : nccl_(nccl), device_(device), scratch_(scratch), rank_(rank), ranks_(ranks) {}

  ConnectInfo connect_info() override;
  void connect(const ConnectInfo& received) override;
  Registered register_buffer(void* data, uint64_t bytes, Registration how) override;
  void enqueue(const Operation& operation) override;
  void enqueue_barrier() override;
  void enqueue_mark() override;
  bool marks_are_free() const override { return false; }
  std::vector<double> take_intervals_us() override;
  bool finished() override;
  void check_async_error() override;
  void close() override;

 private:
  template <class... Parameters, class... Arguments>
  void call(const Symbol<Parameters...>& symbol, Arguments... arguments);
  void settle(const char* call_name, int code);
  int state() const;
  void refuse_if_unsupported(const Operation& operation) const;
  void enqueue_as_transfers(const Operation& operation);
  Registered register_window(void* data, uint64_t bytes);

  const Nccl& nccl_;
  Device& device_;
  void* scratch_;
  int rank_;
  int ranks_;
  NcclComm comm_ = nullptr;
  // Deques, because NCCL may write a handle after the call that asked for it has returned.
  std::deque<void*> registrations_;
  std::deque<void*> windows_;
  std::vector<GpuEvent> events_;
  size_t marks_ = 0;  // the events in use
  std::optional<double> waiting_since_s_;
};

}  // namespace diag::backend
