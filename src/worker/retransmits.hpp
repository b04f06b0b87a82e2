#pragma once

#include <cstdint>
#include <optional>

namespace diag::worker {

// Over this process's open TCP connections. The node's own counters would not say which NIC, or
// which partner.
struct SentSegments {
  uint64_t all = 0;
  uint64_t again = 0;
};
SentSegments count_sent_segments();

// Empty if too few were sent since `before` to tell.
std::optional<double> retransmitted_share(const SentSegments& before, const SentSegments& after);

}  // namespace diag::worker
