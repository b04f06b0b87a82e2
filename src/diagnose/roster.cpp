#include "diagnose/roster.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/settings.hpp"

namespace diag::locate {
namespace {

// What is left of a raw rate after headers. NCCL's maintainers expect 24 GB/s of 200 Gbit/s.
constexpr double kRdmaEfficiency = 0.96;
constexpr double kPcieEfficiency = 0.8;
constexpr double kNvlinkEfficiency = 0.8;

std::optional<double> slower(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::min(*a, *b) : a ? a : b;
}

std::optional<double> pcie_rate(std::optional<int> generation, std::optional<int> width) {
  const auto raw_gbyte = pcie_gbyte(generation, width);
  return raw_gbyte ? std::optional(*raw_gbyte * kPcieEfficiency) : std::nullopt;
}

void read_gpu(const Gpu& gpu, Member& member) {
  member.model = gpu.model.value_or(member.model);
  member.nearest_nics = gpu.nearest_nics;
  if (gpu.nic_distance == "PHB" || gpu.nic_distance == "NODE") member.nic_place = NicPlace::kSocket;
  if (gpu.nic_distance == "SYS") member.nic_place = NicPlace::kNothing;
  // A Grace superchip's GPU has a token PCIe link, and its data goes through the CPU.
  const bool grace = contains(member.model, "GH2") || contains(member.model, "GB2") ||
                     contains(member.model, "GB3");
  // An idle GPU lowers its link's generation, but not its width.
  if (gpu.pcie && !grace) member.pcie_gbyte = pcie_rate(gpu.pcie->max_generation, gpu.pcie->width);
  if (gpu.nvlinks && gpu.nvlinks->active > 0 && gpu.nvlinks->link_gbyte) {
    member.nvlink_gbyte = gpu.nvlinks->active * *gpu.nvlinks->link_gbyte;
    member.nvswitch = gpu.nvlinks->to_switch.value_or(0) > 0;
  }
}

Machine read_machine(const Node& node) {
  Machine machine{.name = node.name, .labels = node.labels};
  if (node.labels.contains("clique")) machine.clique = node.labels.at("clique");
  // What the driver says outranks a label.
  for (const Gpu& gpu : node.gpus) machine.clique = gpu.clique.value_or(machine.clique);
  // With this the nodes talk over their NICs, and must not be held to NVLink's rate.
  if (setting_against(node, NcclFeature::kMultiNodeNvlink)) machine.clique.clear();
  for (const RdmaDevice& device : node.rdma) {
    if (device.rate_gbit.value_or(0) <= 0) continue;
    machine.nic_rates[device.name] = {
        *device.rate_gbit / 8 * kRdmaEfficiency, device.pci ? card_of(*device.pci) : device.name,
        device.pcie ? pcie_rate(device.pcie->generation, device.pcie->width) : std::nullopt};
  }
  return machine;
}

bool is_efa_name(const std::string& nic) {
  return nic.starts_with("rdmap") || nic.starts_with("efa");
}

}  // namespace

Roster::Roster(const std::vector<Node>& nodes, const std::vector<Rank>& ranks, BackendKind backend)
    : members_(ranks.size()), on_gpus_(backend != BackendKind::kCpu), over_tcp_(!on_gpus_) {
  std::map<std::string, const Node*> facts;
  for (const Node& node : nodes) facts[node.name] = &node;
  for (size_t index = 0; index < ranks.size(); ++index) {
    const Rank& rank = ranks[index];
    const Node* node = facts[rank.node];
    const auto [place, first] = by_name_.try_emplace(rank.node, static_cast<int>(machines_.size()));
    if (first) machines_.push_back(node ? read_machine(*node) : Machine{.name = rank.node});
    machines_[place->second].ranks.push_back(static_cast<int>(index));
    Member& member = members_[index];
    member = {.gpu = rank.device.pci,
              .model = rank.device.model.value_or(""),
              .nics = rank.nics,
              .nics_seen = !rank.nics.empty()};
    if (!node || !on_gpus_) continue;
    for (const Gpu& gpu : node->gpus) {
      if (gpu.pci == rank.device.pci) read_gpu(gpu, member);
    }
  }

  std::map<std::string, int> clique_sizes;
  for (const Machine& machine : machines_) ++clique_sizes[machine.clique];
  for (Machine& machine : machines_) {
    if (clique_sizes[machine.clique] < 2 || !on_gpus_) machine.clique.clear();
    std::stable_sort(machine.ranks.begin(), machine.ranks.end(),
                     [&](int a, int b) { return ranks[a].local_rank < ranks[b].local_rank; });
  }
  const auto place_of = [&](const Machine& machine) {
    const auto label = [&](const char* key) {
      const auto found = machine.labels.find(key);
      return found == machine.labels.end() ? std::string_view() : std::string_view(found->second);
    };
    return std::tuple(std::string_view(members_[machine.ranks.front()].model), label("block"),
                      label("rack"), std::string_view(machine.clique));
  };
  std::stable_sort(machines_.begin(), machines_.end(),
                   [&](const Machine& a, const Machine& b) { return place_of(a) < place_of(b); });
  for (int index = 0; index < static_cast<int>(machines_.size()); ++index) {
    by_name_[machines_[index].name] = index;
    for (const int rank : machines_[index].ranks) members_[rank].machine = index;
    guess_nics(machines_[index]);
  }
  assign_rails();
}

// A node that lacks a GPU keeps its others on their rails, by their PCI addresses.
void Roster::assign_rails() {
  std::map<std::string, const Machine*> fullest;
  for (const Machine& machine : machines_) {
    const Machine*& known = fullest[members_[machine.ranks.front()].model];
    if (!known || machine.ranks.size() > known->ranks.size()) known = &machine;
  }
  for (const Machine& machine : machines_) {
    const std::vector<int>& whole = fullest[members_[machine.ranks.front()].model]->ranks;
    std::vector<int> rails;
    for (const int rank : machine.ranks) {
      const auto twin = std::find_if(whole.begin(), whole.end(), [&](int other) {
        return members_[rank].gpu && members_[other].gpu == members_[rank].gpu;
      });
      if (twin != whole.end()) rails.push_back(static_cast<int>(twin - whole.begin()));
    }
    const bool matched = std::set(rails.begin(), rails.end()).size() == machine.ranks.size();
    for (size_t i = 0; i < machine.ranks.size(); ++i) {
      members_[machine.ranks[i]].rail = matched ? rails[i] : static_cast<int>(i);
    }
  }
}

// NCCL deals NICs that are equally near to several GPUs out among them.
void Roster::guess_nics(const Machine& machine) {
  std::map<std::vector<std::string>, std::vector<int>> neighbours;
  for (const int rank : machine.ranks) neighbours[members_[rank].nearest_nics].push_back(rank);
  for (const auto& [nics, ranks] : neighbours) {
    for (size_t i = 0; i < ranks.size(); ++i) {
      Member& member = members_[ranks[i]];
      if (!member.nics_seen && !nics.empty()) {
        const size_t first = i * nics.size() / ranks.size();
        const size_t last = std::max(first + 1, (i + 1) * nics.size() / ranks.size());
        member.nics.assign(nics.begin() + first, nics.begin() + last);
      }
      member.efa = std::any_of(member.nics.begin(), member.nics.end(), is_efa_name);
    }
  }
}

std::optional<int> Roster::find_machine(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

bool Roster::learn(int rank, const TrafficPath& path) {
  Member& member = members_[rank];
  for (const std::string& transport : path.transports) {
    member.efa |= contains(transport, "Libfabric") || contains(transport, "OFI");
    over_tcp_ = over_tcp_ || transport == "NET/Socket";
  }
  // EFA's log names only the first NIC of a group.
  if (path.nics.empty() || (member.efa && member.nics.size() > path.nics.size())) return false;
  member.nics_seen = true;
  member.efa |= std::any_of(path.nics.begin(), path.nics.end(), is_efa_name);
  if (member.nics == path.nics) return false;
  member.nics = path.nics;
  return true;
}

std::vector<int> Roster::ports(int rank) {
  std::vector<int> numbers;
  for (const std::string& nic : members_[rank].nics) {
    const int next = static_cast<int>(port_numbers_.size());
    numbers.push_back(port_numbers_.try_emplace({members_[rank].machine, nic}, next).first->second);
  }
  return numbers;
}

std::optional<double> Roster::expected_link(int rank) const {
  const Member& member = members_[rank];
  if (!on_gpus_ || member.nics.empty()) return std::nullopt;
  // A job relays such a GPU's traffic through a better placed one. A probe of one GPU cannot.
  const auto better_placed = [&](int other) {
    return !members_[other].nearest_nics.empty() && members_[other].nic_place > member.nic_place;
  };
  if (std::ranges::any_of(machine_of(rank).ranks, better_placed)) return std::nullopt;
  const std::map<std::string, NicRate>& rates = machine_of(rank).nic_rates;
  std::map<std::string, double> card_gbyte;
  for (const std::string& nic : member.nics) {
    const auto rate = rates.find(nic);
    if (rate == rates.end()) return std::nullopt;
    double& sum = card_gbyte[rate->second.card];
    sum = *slower(sum + rate->second.port_gbyte, rate->second.card_gbyte);
  }
  double total = 0;
  for (const auto& [card, gbyte] : card_gbyte) total += gbyte;
  return slower(total, member.pcie_gbyte);
}

std::optional<double> Roster::expected_link(int a, int b) const {
  const std::optional<double> first = expected_link(a);
  const std::optional<double> second = expected_link(b);
  return first && second ? slower(first, second) : std::nullopt;
}

// Without a switch, which links a collective can use depends on how the GPUs are wired.
std::optional<double> Roster::expected_nvlink(const std::vector<int>& ranks) const {
  std::optional<double> slowest;
  for (const int rank : ranks) {
    if (!members_[rank].nvswitch) return std::nullopt;
    slowest = slower(slowest, *members_[rank].nvlink_gbyte * kNvlinkEfficiency);
  }
  return slowest;
}

Suspect Roster::suspect(int rank) const {
  const Member& member = members_[rank];
  Suspect suspect{.node = machine_of(rank).name, .rank = rank, .gpu = member.gpu};
  // A guess between equally near NICs is not good enough to name one.
  const std::vector<std::string>& nics = member.nics_seen ? member.nics : member.nearest_nics;
  if (!nics.empty()) suspect.nic = join(nics, "+");
  return suspect;
}

}  // namespace diag::locate
