#include "standin/core/machine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "standin/core/config.hpp"

namespace standin {
namespace {

struct Layout {
  std::string_view shape;
  int numa_nodes = 1;
  int gpus_per_switch = 1;
  int nics_per_switch = 1;
  bool one_card = false;  // a switch's NICs are functions of one PCI device
  LinkLayer link_layer = LinkLayer::kInfiniBand;
};

constexpr auto kLayouts = std::to_array<Layout>({
    {.shape = "rails"},
    {.shape = "numa", .numa_nodes = 2},
    {.shape = "roce", .link_layer = LinkLayer::kRoce},
    {.shape = "two-nics", .nics_per_switch = 2},
    {.shape = "dual-port", .nics_per_switch = 2, .one_card = true},
    {.shape = "shared-nic", .gpus_per_switch = 2},
    {.shape = "efa", .nics_per_switch = 2, .link_layer = LinkLayer::kEfa},
});

}  // namespace

Machine make_machine(const std::string& shape, int gpus, int nics) {
  const auto* layout = std::ranges::find(kLayouts, shape, &Layout::shape);
  if (layout == kLayouts.end()) throw std::invalid_argument("no machine has the shape " + shape);
  const int switches = std::max(1, (gpus + layout->gpus_per_switch - 1) / layout->gpus_per_switch);
  const auto numa_node = [&](int pcie_switch) {
    return std::min(pcie_switch, switches - 1) * layout->numa_nodes / switches;
  };
  Machine machine{.link_layer = layout->link_layer, .nic_gbit = 400 / layout->nics_per_switch};
  // GPUs take a switch's even ports, and NICs its odd ones.
  for (int i = 0; i < gpus; ++i) {
    const int pcie_switch = i / layout->gpus_per_switch;
    machine.gpus.push_back(
        {pcie_switch, 2 * (i % layout->gpus_per_switch), 0x10 + i, 0, numa_node(pcie_switch)});
  }
  for (int i = 0; i < (nics < 0 ? switches * layout->nics_per_switch : nics); ++i) {
    const int pcie_switch = i / layout->nics_per_switch;
    const int function = layout->one_card ? i % layout->nics_per_switch : 0;
    const int card = i - function;
    const int bus = 0x20 + card;
    machine.nics.push_back({layout->link_layer == LinkLayer::kEfa ? fmt::format("rdmap{}s0", bus)
                                                                  : fmt::format("mlx5_{}", i),
                            {pcie_switch, 2 * (card % layout->nics_per_switch) + 1, bus, function,
                             numa_node(pcie_switch)}});
  }
  return machine;
}

Machine this_machine() {
  Machine machine = make_machine(setting("STANDIN_SHAPE", "rails"), gpu_count(),
                                 static_cast<int>(number_setting("STANDIN_NICS", -1)));
  for (Nic& nic : machine.nics) nic.down = fault_of("port_down", {.nics = {nic.name}}).has_value();
  return machine;
}

}  // namespace standin
