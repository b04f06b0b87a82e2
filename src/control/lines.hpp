#pragma once

#include <algorithm>
#include <string_view>

// The lines between coordinator and agents, other than tasks and replies, which are JSON objects.
namespace diag::control {

// The coordinator's heartbeat. The silence that both sides must allow follows, in seconds.
inline constexpr std::string_view kBeatLine = "beat ";
// From the coordinator: the run is over. The code to exit with follows.
inline constexpr std::string_view kDismissalLine = "exit ";
// From an agent: it was told to stop, and did not crash.
inline constexpr std::string_view kByeLine = "bye";

inline double beat_interval_s(double timeout_s) { return std::min(timeout_s / 8, 1.0); }

}  // namespace diag::control
