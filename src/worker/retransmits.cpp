#include "worker/retransmits.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/text.hpp"

namespace diag::worker {

SentSegments count_sent_segments() {
  SentSegments sent;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    tcp_info info{};
    socklen_t size = sizeof info;
    const int fd = parse_number<int>(entry.path().filename().string()).value_or(-1);
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) continue;
    sent.all += info.tcpi_data_segs_out;
    sent.again += info.tcpi_total_retrans;
  }
  return sent;
}

std::optional<double> retransmitted_share(const SentSegments& before, const SentSegments& after) {
  constexpr uint64_t kEnoughSegments = 100;
  // A stall on a busy host has the last segments sent again, though none was lost.
  constexpr uint64_t kTailProbes = 2;
  if (after.all < before.all + kEnoughSegments || after.again < before.again) return std::nullopt;
  const uint64_t again = std::max(after.again - before.again, kTailProbes) - kTailProbes;
  return static_cast<double>(again) / static_cast<double>(after.all - before.all);
}

}  // namespace diag::worker
