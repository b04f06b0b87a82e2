// Which NICs a rank uses, and the log lines that say so.
#include "standin/core/network.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "standin/core/comm.hpp"
#include "standin/core/log.hpp"
#include "standin/core/machine.hpp"
#include "standin/core/settings.hpp"

namespace standin {
namespace {

constexpr const char* kSocketInterface = "eth0";

auto& real_nics = *new std::function<std::set<std::string>()>;
int live_communicators = 0;
bool plugin_lost = false;

bool has_efa() { return this_machine().link_layer == LinkLayer::kEfa; }

std::vector<Nic> usable_nics() {
  const bool efa = has_efa();
  if (plugin_lost || setting("NCCL_NET") == "Socket" || fault_of("no_rdma") ||
      (efa ? setting("NCCL_NET_PLUGIN") == "none" : setting("NCCL_IB_DISABLE") == "1")) {
    return {};
  }
  std::vector<Nic> nics = this_machine().nics;
  std::erase_if(nics,
                [&](const Nic& nic) { return nic.down || !(efa || passes_hca_filter(nic.name)); });
  return nics;
}

// Positions in `nics`. With GPUDirect a GPU takes those of its own switch. Without, all of its NUMA
// node are equally near, and it takes a neighbour's.
std::vector<size_t> choose_nics(const std::vector<Nic>& nics, int gpu) {
  if (nics.empty()) return {};
  const Slot own = this_machine().gpus.at(gpu);
  const auto under = [&](int pcie_switch) {
    std::vector<size_t> found;
    for (size_t i = 0; i < nics.size(); ++i) {
      const Slot& slot = nics[i].slot;
      if (slot.pcie_switch == pcie_switch && slot.numa_node == own.numa_node) found.push_back(i);
    }
    return found;
  };
  for (const int pcie_switch : {own.pcie_switch ^ (is_on("gpudirect") ? 0 : 1), own.pcie_switch}) {
    if (auto found = under(pcie_switch); !found.empty()) return found;
  }
  return {gpu % nics.size()};
}

void log_devices(const std::vector<Nic>& nics) {
  if (nics.empty()) {
    info("INIT,NET", "NET/IB : No device found.");
    return info("INIT,NET", fmt::format("NET/Socket : Using [0]{}:192.0.2.1<0>", kSocketInterface));
  }
  std::string list;
  for (size_t i = 0; i < nics.size(); ++i) {
    const bool roce = this_machine().link_layer == LinkLayer::kRoce;
    list += fmt::format(" [{}]{}:1/{}", i, nics[i].name, roce ? "RoCE" : "IB");
    if (!has_efa()) continue;
    info("NET",
         fmt::format("NET/Libfabric : GPU Direct RDMA Enabled for HCA {} '{}'", i, nics[i].name));
  }
  if (has_efa()) return;
  info("INIT,NET",
       fmt::format("NET/IB : Using{} [RO]; OOB {}:192.0.2.1<0>", list, kSocketInterface));
}

std::string network_name(const std::vector<Nic>& nics) {
  return nics.empty() ? "Socket" : has_efa() ? "Libfabric" : "IB";
}

// From 2.24 NCCL tries again for about a minute, and says so only at the level INFO.
int fail_to_connect(const std::string& nic, int version) {
  const std::string text = fmt::format(
      "Call to ibv_modify_qp failed with 110 Connection timed out, on dev {}:1, curr state INIT, "
      "next state RTR",
      nic);
  const int retries = version < 22400 ? 0 : number_setting("NCCL_IB_MQP_RETRY_CNT", 34);
  for (int attempt = 1; attempt <= retries; ++attempt) {
    info("NET", fmt::format("{}, retrying {}/{} after {} msec of sleep", text, attempt, retries + 1,
                            100 * attempt));
    diag::sleep_s(0.1 * attempt);
  }
  return warn(kSystemError, text, "misc/ibvwrap.cc:301");
}

}  // namespace

void defer_to_real_nccl(std::function<std::set<std::string>()> connected_nics) {
  real_nics = std::move(connected_nics);
}

bool is_beside_real_nccl() { return real_nics != nullptr; }

void open_network(int version) {
  ++live_communicators;
  const std::vector<Nic> nics = usable_nics();
  // NCCL lists the devices once for the process.
  static std::once_flag listed;
  std::call_once(listed, log_devices, nics);
  info("INIT", "Using network " + network_name(nics));
  if (version >= 23200 && nics.empty() && !is_beside_real_nccl()) {
    warn(kSuccess, "RMA/Socket : rma_socket requires GDRCopy", "transport/rma_socket.cc:100");
  }
}

// From 2.28 NCCL starts a plugin again after the last communicator, which EFA's refuses.
void close_network(int version) {
  if (--live_communicators > 0 || version < 22800) return;
  plugin_lost = has_efa() || !setting("NCCL_NET_PLUGIN").empty();
}

std::set<std::string> Comm::nics() const {
  const std::vector<Nic> usable = usable_nics();
  std::set<std::string> names;
  if (is_beside_real_nccl() && !usable.empty()) {
    names = real_nics();
  } else {
    for (const size_t position : choose_nics(usable, device)) names.insert(usable[position].name);
  }
  return names.empty() ? std::set<std::string>{kSocketInterface} : names;
}

int Comm::connect(int peer, bool sends, int connection) {
  if (peer == rank || is_beside_real_nccl()) return kSuccess;
  if (!connected.insert(fmt::format("{} {} {}", peer, sends, connection)).second) return kSuccess;
  const int from = sends ? rank : peer;
  const int to = sends ? peer : rank;
  const std::string ends =
      fmt::format("{}[{}] -> {}[{}]", from, member(from).gpu, to, member(to).gpu);
  if (const auto fault = fault_of("slow_connect", situation({peer}, {})); fault && sends) {
    diag::sleep_s(fault->number("ms", 100) / 1000);
  }
  if (over_network(rank, peer)) {
    log_network_channels(peer, sends, connection, ends);
    const Situation now = situation({peer}, {});
    if (const auto fault = fault_of("connect_fails", now)) {
      return fail_to_connect(fault->nic_among(now.nics), flavour.version);
    }
    if (fault_of("register_fails", now)) {
      return warn(kSystemError, "Call to ibv_reg_mr_iova2 failed with error Bad address",
                  "misc/ibvwrap.cc:178");
    }
  } else if (sends && member(rank).p2p) {
    info("INIT,P2P", fmt::format("Channel 00/{} : {} via P2P/{}", connection, ends,
                                 same_node(rank, peer) ? "CUMEM" : "MNNVL"));
  } else if (sends) {
    info("INIT,SHM", fmt::format("Channel 00 : {} via SHM/direct/direct", ends));
  }
  return kSuccess;
}

void Comm::log_network_channels(int peer, bool sends, int connection,
                                const std::string& ends) const {
  const std::vector<Nic> usable = usable_nics();
  const bool gpudirect =
      !usable.empty() && is_on("gpudirect") && !fault_of("no_gpudirect", situation({peer}, {}));
  // PXN: a transfer to another rail leaves through the neighbour that is on that rail.
  int proxy = rank;
  const bool pxn = sends && connection == 1 && gpudirect && setting("NCCL_PXN_DISABLE") != "1";
  for (int other = 0; pxn && member(rank).p2p && other < ranks; ++other) {
    if (same_node(rank, other) && member(other).gpu == member(peer).gpu) proxy = other;
  }
  std::vector<size_t> positions = choose_nics(usable, member(proxy).gpu);
  // EFA's plugin shows a group of NICs as its first.
  if (usable.empty() || has_efa()) positions.resize(1);
  for (size_t channel = 0; channel < positions.size(); ++channel) {
    info("INIT,NET",
         fmt::format("Channel {:02}/{} : {} [{}] via NET/{}/{}{}{}{}{}", channel, connection, ends,
                     sends ? "send" : "receive", network_name(usable), positions[channel],
                     proxy != rank ? fmt::format("({})", proxy) : "", gpudirect ? "/GDRDMA" : "",
                     connection == 1 ? "/Shared" : "",
                     gpudirect && !sends && flavour.version >= 23200 ? "/flush=None" : ""));
  }
}

// Over its channels every rank has a neighbour in its own node, and its rail to the next one.
int Comm::connect_ring() {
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
    for (const auto& peer : {near, far}) {
      if (const int code = peer ? connect(*peer, sends, 0) : kSuccess) return code;
    }
  }
  return kSuccess;
}

}  // namespace standin
