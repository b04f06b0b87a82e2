#pragma once

#include <string_view>

// What `launch` and its ranks tell each other through mpirun.
namespace diag::bootstrap {

// Set by `launch` for its ranks, to the seconds left until its deadline.
inline constexpr const char* kLaunchedVariable = "NCCL_DIAG_LAUNCHED";
// Starts each line of rank 0's standard output that is meant for `launch`. A JSON object
// follows, then a space and its length: {"timeout_s": N} as a heartbeat, {"print": TEXT},
// {"refused": TEXT}, or {"report": R, "final": B, "sent": N} where R lacks the N measurements
// already sent.
inline constexpr std::string_view kLaunchMarker = "@nccl-diag ";
// Open MPI 5 breaks long lines, so all but the last piece of a long object start with this.
inline constexpr std::string_view kLaunchPieceMarker = "@nccl-diag+";
// Starts the lines that an agent writes to standard error when the coordinator has gone. A JSON
// object follows: {"rank": N, "silent": B, "final": B}, and perhaps "worker": the reply with which
// its worker was found killed or frozen. The final line comes once the worker is accounted for.
inline constexpr std::string_view kOrphanMarker = "@nccl-diag-orphan ";

}  // namespace diag::bootstrap
