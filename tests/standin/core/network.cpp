// Which NIC a rank uses, and the log lines that say so.
#include <fmt/format.h>

#include <algorithm>

#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"

namespace standin {
namespace {

constexpr const char* kSocketInterface = "eth0";

// A GPU takes the NIC of its own number if that is allowed.
size_t nic_position(const std::vector<std::string>& nics, int gpu) {
  const auto own = std::find(nics.begin(), nics.end(), fmt::format("mlx5_{}", gpu));
  return own != nics.end() ? own - nics.begin() : gpu % nics.size();
}

}  // namespace

void Comm::choose_nic() {
  const std::vector<std::string> nics = usable_nics();
  const std::string nic = nics.empty() ? kSocketInterface : nics[nic_position(nics, device)];
  nic.copy(member(rank).nic.data(), member(rank).nic.size() - 1);

  // NCCL lists the devices once for the process.
  static std::once_flag listed;
  std::call_once(listed, [&] {
    if (nics.empty()) {
      info("INIT,NET", "NET/IB : No device found.");
      return info("INIT,NET", fmt::format("NET/Socket : Using [0]{}:192.0.2.1<0>", nic));
    }
    std::string list;
    for (size_t i = 0; i < nics.size(); ++i) list += fmt::format(" [{}]{}:1/IB", i, nics[i]);
    info("INIT,NET",
         fmt::format("NET/IB : Using{} [RO]; OOB {}:192.0.2.1<0>", list, kSocketInterface));
  });
  info("INIT", nics.empty() ? "Using network Socket" : "Using network IB");
}

void Comm::announce(int peer, bool sends, int connection) {
  if (peer == rank) return;
  if (!announced.insert(fmt::format("{} {} {}", peer, sends, connection)).second) return;
  const int from = sends ? rank : peer;
  const int to = sends ? peer : rank;
  const std::string ends =
      fmt::format("{}[{}] -> {}[{}]", from, member(from).gpu, to, member(to).gpu);

  if (over_network(rank, peer)) {
    const std::vector<std::string> nics = usable_nics();
    std::string way = "Socket/0";
    if (!nics.empty()) {
      const bool gpudirect = is_on("gpudirect") && !fault_of("no_gpudirect", situation({peer}, {}));
      way = fmt::format("IB/{}{}", nic_position(nics, device), gpudirect ? "/GDRDMA" : "");
    }
    info("INIT,NET",
         fmt::format("Channel 00/{} : {} [{}] via NET/{}{}", connection, ends,
                     sends ? "send" : "receive", way, connection == 1 ? "/Shared" : ""));
  } else if (sends && member(rank).p2p) {
    info("INIT,P2P", fmt::format("Channel 00/{} : {} via P2P/{}", connection, ends,
                                 same_node(rank, peer) ? "CUMEM" : "MNNVL"));
  } else if (sends) {
    info("INIT,SHM", fmt::format("Channel 00 : {} via SHM/direct/direct", ends));
  }
}

// Over its channels every rank has a neighbour in its own node, and its rail to the next one.
void Comm::announce_ring() {
  for (const bool sends : {true, false}) {
    std::optional<int> near;
    std::optional<int> far;
    for (int step = ranks - 1; step > 0; --step) {
      const int peer = (sends ? rank + step : rank + ranks - step) % ranks;
      if (same_node(rank, peer)) {
        near = peer;
      } else if (!far || member(peer).gpu == device || member(*far).gpu != device) {
        far = peer;
      }
    }
    if (near) announce(*near, sends, 0);
    if (far) announce(*far, sends, 0);
  }
}

}  // namespace standin
