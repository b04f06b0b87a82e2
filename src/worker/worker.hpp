#pragma once

namespace diag::worker {

// The descriptors that an agent hands its worker.
inline constexpr int kWorkerChannelFd = 3;
inline constexpr int kWorkerProgressFd = 4;
// Gloo throws on its own thread when a peer resets a new connection. That is no crash of ours.
inline constexpr int kWorkerExitOnGlooError = 86;

// Serves tasks until the agent closes the channel. It is the only process that calls CUDA, NVML or
// a collective library, any of which can block for ever.
[[noreturn]] void run_worker();

}  // namespace diag::worker
