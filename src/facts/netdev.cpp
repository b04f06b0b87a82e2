#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include "base/file.hpp"
#include "facts/collectors.hpp"

namespace diag::facts {
namespace {

constexpr std::array kNetdevErrorCounters{"carrier_down_count",         "statistics/rx_errors",
                                          "statistics/rx_crc_errors",   "statistics/tx_errors",
                                          "statistics/rx_dropped",      "statistics/tx_dropped",
                                          "statistics/rx_missed_errors"};

void add_sysfs_facts(const Path& folder, NetDevice& device) {
  if (const auto state = read_value(folder / "operstate"); state && state != "unknown") {
    device.up = state == "up";
  }
  device.mtu = read_number<int>(folder / "mtu");
  if (const auto mbit = read_number<int>(folder / "speed"); mbit > 0)
    device.rate_gbit = *mbit / 1e3;
  for (const Path file : kNetdevErrorCounters) {
    const auto value = read_number<uint64_t>(folder / file);
    if (value && !device.errors) device.errors.emplace();
    if (value.value_or(0) > 0) (*device.errors)[file.filename()] = *value;
  }
}

std::optional<std::string> routable_address(const sockaddr* address) {
  const void* bytes = nullptr;
  if (address->sa_family == AF_INET) {
    bytes = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  } else if (address->sa_family == AF_INET6) {
    const in6_addr* v6 = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    if (!IN6_IS_ADDR_LINKLOCAL(v6)) bytes = v6;
  }
  if (bytes == nullptr) return std::nullopt;
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(address->sa_family, bytes, text.data(), text.size());
}

// sysfs shows the network namespace of whoever mounted it, where the name may mean another device.
bool sysfs_shows(const Path& folder, const sockaddr_ll& link) {
  const size_t length = std::min<size_t>(link.sll_halen, sizeof link.sll_addr);
  return read_number<int>(folder / "ifindex") == link.sll_ifindex &&
         read_value(folder / "address")
             .value_or("")
             .starts_with(
                 fmt::format("{:02x}", fmt::join(link.sll_addr, link.sll_addr + length, ":")));
}

std::optional<int> ask_mtu(const std::string& name) {
  const Fd handle(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(handle.get(), SIOCGIFMTU, &request) != 0) return std::nullopt;
  return request.ifr_mtu;
}

std::vector<NetDevice> read_live_netdevs(const Path& folders) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  // A Kubernetes host has a device for each pod, and kube-ipvs0 an address for each service.
  constexpr size_t kMostAddresses = 4;
  std::map<std::string, std::vector<std::string>> addresses;
  std::vector<const ifaddrs*> links;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_LOOPBACK) != 0) continue;
    if (entry->ifa_addr->sa_family == AF_PACKET) links.push_back(entry);
    const auto address = routable_address(entry->ifa_addr);
    auto& list = addresses[entry->ifa_name];
    if (address && list.size() < kMostAddresses) list.push_back(*address);
  }
  std::vector<NetDevice> devices;
  for (const ifaddrs* link : links) {
    NetDevice device{.name = link->ifa_name, .addresses = addresses[link->ifa_name]};
    const Path folder = folders / device.name;
    const bool shown = sysfs_shows(folder, *reinterpret_cast<const sockaddr_ll*>(link->ifa_addr));
    if (device.addresses.empty() && !(shown && path_exists(folder / "device"))) continue;
    if (shown) add_sysfs_facts(folder, device);
    device.up = (link->ifa_flags & IFF_RUNNING) != 0;
    if (!device.mtu) device.mtu = ask_mtu(device.name);
    devices.push_back(std::move(device));
  }
  return devices;
}

}  // namespace

std::vector<NetDevice> read_netdevs(const Path& root) {
  const Path folders = root / "sys/class/net";
  if (is_live_root(root)) return read_live_netdevs(folders);
  std::vector<NetDevice> devices;
  for (const std::string& name : list_folder(folders)) {
    if (name == "lo" || !path_exists(folders / name / "mtu")) continue;
    add_sysfs_facts(folders / name, devices.emplace_back(NetDevice{.name = name}));
  }
  return devices;
}

}  // namespace diag::facts
