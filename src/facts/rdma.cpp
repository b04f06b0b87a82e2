#include <arpa/inet.h>

#include <algorithm>

#include "facts/collectors.hpp"

namespace diag::facts {
namespace {

constexpr std::array kPortErrorCounters{
    "counters/link_downed",
    "counters/link_error_recovery",
    "counters/symbol_error",
    "counters/port_rcv_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
    "counters/port_xmit_discards",
    "hw_counters/rx_icrc_encapsulated",
    "hw_counters/local_ack_timeout_err",
    "hw_counters/packet_seq_err",
    "hw_counters/out_of_sequence",
    "hw_counters/rnr_nak_retry_err",
    "hw_counters/implied_nak_seq_err",
    "hw_counters/roce_adp_retrans",
    "hw_counters/completer_retry_err",  // this and the next two are Soft-RoCE's
    "hw_counters/rcvd_seq_err",
    "hw_counters/out_of_seq_request",
    "hw_counters/rx_drops",  // this and the rest are EFA's
    "hw_counters/retrans_pkts",
    "hw_counters/retrans_timeout_events",
    "hw_counters/unresponsive_remote_events",
};

// "4: ACTIVE" without its number.
std::optional<std::string> state_name(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  return std::string(trim(text->substr(text->find(':') + 1)));
}

void read_port_counters(const Path& folder, RdmaPort& port, Reasons& unknown) {
  std::vector<std::string> unread;
  for (const Path file : kPortErrorCounters) {
    if (!path_exists(folder / file)) continue;
    const auto value = read_number<uint64_t>(folder / file);
    if (!value) unread.push_back(file.filename());
    if (value && !port.errors) port.errors.emplace();
    if (value.value_or(0) > 0) (*port.errors)[file.filename()] = *value;
  }
  if (!unread.empty() || !port.errors) {
    unknown[fmt::format("port {} errors", port.number)] =
        unread.empty() ? "the driver shows no counters" : "cannot read " + join(unread);
  }
  const auto words = read_number<uint64_t>(folder / "counters/port_xmit_data");
  port.sent_bytes = words ? *words * 4 : read_number<uint64_t>(folder / "hw_counters/tx_bytes");
}

// An empty slot is all zero or a bare link-local prefix. Only on Ethernet is there a choice of GID.
void read_gids(const Path& folder, RdmaPort& port) {
  for (const std::string& slot : list_folder(folder / "gids")) {
    in6_addr gid{};
    const auto index = parse_number<int>(slot);
    const auto text = read_value(folder / "gids" / slot);
    if (!index || *index < 0 || !text || inet_pton(AF_INET6, text->c_str(), &gid) != 1) continue;
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    const std::string address = inet_ntop(AF_INET6, &gid, buffer.data(), buffer.size());
    if (address == "::" || address == "fe80::") continue;
    port.gids.push_back({*index, address, read_value(folder / "gid_attrs/types" / slot)});
    if (auto netdev = read_value(folder / "gid_attrs/ndevs" / slot)) port.netdev = netdev;
    if (port.link_layer != "Ethernet") break;
  }
}

RdmaPort read_port(const Path& root, const Path& device, int number, Reasons& unknown) {
  const Path folder = device / "ports" / std::to_string(number);
  const auto fact = [&](const char* name) {
    return read_fact(folder / name, fmt::format("port {} {}", number, name), unknown);
  };
  RdmaPort port{.number = number,
                .state = state_name(fact("state")),
                .physical_state = state_name(fact("phys_state")),
                .link_layer = fact("link_layer"),
                .rate_gbit = leading_number<double>(fact("rate"))};
  read_gids(folder, port);
  for (const std::string& name : list_folder(device / "device/net")) {
    const int its_port =
        read_number<int>(device / "device/net" / name / "dev_port").value_or(0) + 1;
    if (!port.netdev && its_port == number) port.netdev = name;
  }
  if (port.netdev) port.mtu = read_number<int>(root / "sys/class/net" / *port.netdev / "mtu");
  read_port_counters(folder, port, unknown);
  return port;
}

std::optional<bool> may_open_verbs(const Path& root, const std::string& name, Reasons& unknown) {
  const Path verbs = root / "sys/class/infiniband_verbs";
  if (!path_exists(root / "dev")) {
    unknown["accessible"] = "the tree has no dev/";
    return std::nullopt;
  }
  for (const std::string& file : list_folder(verbs)) {
    if (read_value(verbs / file / "ibdev") == name) {
      return !refusal_to_open(root / "dev/infiniband" / file);
    }
  }
  return false;  // ib_uverbs is not loaded
}

}  // namespace

bool has_active_port(const RdmaDevice& device) {
  return std::ranges::any_of(device.ports, [](const auto& port) { return port.state == "ACTIVE"; });
}

RdmaDevice read_rdma_device(const Path& root, const std::string& name) {
  const Path folder = root / "sys/class/infiniband" / name;
  RdmaDevice device{.name = name};
  device.firmware = read_fact(folder / "fw_ver", "firmware", device.unknown);
  device.model = read_value(folder / "board_id");
  device.accessible = may_open_verbs(root, name, device.unknown);
  if (const auto pci = read_pci_device(folder / "device")) {
    device.pci = pci->address;
    device.numa_node = pci->numa_node;
    device.pcie = read_pcie_link(*pci);
    device.acs_bridges = read_acs_bridges(*pci, device.unknown);
  } else {
    device.unknown["pci"] = "sysfs shows no PCI parent";
  }
  for (const std::string& entry : list_folder(folder / "ports")) {
    const auto number = parse_number<int>(entry);
    if (!number || *number < 0) continue;
    const RdmaPort& port =
        device.ports.emplace_back(read_port(root, folder, *number, device.unknown));
    if (port.state == "ACTIVE" && port.rate_gbit) {
      device.rate_gbit = device.rate_gbit.value_or(0) + *port.rate_gbit;
    }
  }
  return device;
}

}  // namespace diag::facts
