// A network plugin that behaves as EFA's does: it shows the NICs of a PCIe switch as one device
// under the first one's name, ignores NCCL_IB_HCA and, like aws-ofi-nccl 1.14 to 1.18, cannot start
// twice in a process. It connects, and moves nothing.
#include <array>
#include <utility>

#include "real_nccl/device_memory.hpp"
#include "real_nccl/fakes.hpp"
#include "standin/core/collectives.hpp"
#include "standin/core/config.hpp"
#include "standin/core/machine.hpp"

namespace {

// Version 8 of NCCL's plugin interface.
struct Properties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int pointer_support;
  int registration_is_global;
  int speed_mbit;
  int port;
  float latency_us;
  int max_connections;
  int max_receives;
  int device_type;
  int device_version;
};

struct NicGroup {
  std::vector<std::string> nics;
  std::string pci_path;
};

auto& groups = *new std::vector<NicGroup>;

int start_plugin() {
  if (!groups.empty()) return standin::kSystemError;
  for (const standin::Nic& nic : standin::this_machine().nics) {
    groups.resize(nic.slot.pcie_switch + 1);
    if (!nic.down) groups.back().nics.push_back(nic.name);
  }
  std::erase_if(groups, [](const NicGroup& group) { return group.nics.empty(); });
  for (NicGroup& group : groups) {
    const std::string link = "/sys/class/infiniband/" + group.nics[0] + "/device";
    group.pci_path = realpath((standin::setting("STANDIN_ROOT") + link).c_str(), nullptr);
  }
  return standin::kSuccess;
}

int describe_group(int device, Properties* out) {
  constexpr int kHostAndGpuMemory = 3;
  const NicGroup& group = groups.at(device);
  const int speed_mbit = 1000 * standin::this_machine().nic_gbit * group.nics.size();
  return fake::give(out, Properties{.name = group.nics[0].c_str(),
                                    .pci_path = group.pci_path.c_str(),
                                    .guid = device + 1U,
                                    .pointer_support = kHostAndGpuMemory,
                                    .speed_mbit = speed_mbit,
                                    .port = 1,
                                    .max_connections = 1 << 16,
                                    .max_receives = 1});
}

// A group stands for its listener and for each of its connections.
int open_connection(NicGroup* group, NicGroup** connection) {
  for (const std::string& nic : group->nics) fake::count_connection(nic, 1);
  return fake::give(connection, group);
}

int close_connection(NicGroup* group) {
  for (const std::string& nic : group->nics) fake::count_connection(nic, -1);
  return standin::kSuccess;
}

int do_nothing() { return standin::kSuccess; }

template <class Function>
const void* entry(Function function) {
  return reinterpret_cast<const void*>(+function);
}

}  // namespace

extern "C" {

// Version 8's table, in its order.
std::array<const void*, 19> ncclNetPlugin_v8 = {
    "Libfabric",
    entry(start_plugin),
    entry([](int* count) { return fake::give(count, groups.size()); }),
    entry(describe_group),
    entry([](int device, void*, NicGroup** out) { return fake::give(out, &groups.at(device)); }),
    entry(
        [](int device, void*, NicGroup** out) { return open_connection(&groups.at(device), out); }),
    entry(open_connection),  // accept
    entry([](void* comm, void*, size_t, int, void** region) { return fake::give(region, comm); }),
    nullptr,            // register with DMA-BUF
    entry(do_nothing),  // deregister
    entry(do_nothing),  // send
    entry(do_nothing),  // receive
    entry(do_nothing),  // flush
    entry(do_nothing),  // test
    entry(close_connection),
    entry(close_connection),
    entry(do_nothing),  // close a listener
};
}
