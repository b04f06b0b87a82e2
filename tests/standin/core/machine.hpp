#pragma once

#include <string>
#include <vector>

// The one description of a node. Its sysfs tree, its verbs devices, its network plugin and the
// stand-in's choice of NIC all come from it.
namespace standin {

enum class LinkLayer { kInfiniBand, kRoce, kEfa };

// Where a device hangs in the PCI tree.
struct Slot {
  int pcie_switch = 0;
  int port = 0;
  int bus = 0;
  int function = 0;
  int numa_node = 0;
};

struct Nic {
  std::string name;
  Slot slot;
  bool down = false;
};

struct Machine {
  std::vector<Slot> gpus;
  std::vector<Nic> nics;
  LinkLayer link_layer = LinkLayer::kInfiniBand;
  int nic_gbit = 400;  // what NCCL is told, whatever rate the stand-in models
};

// The shapes are listed in README.md. Throws for any other. A negative `nics` is the shape's own.
Machine make_machine(const std::string& shape, int gpus, int nics = -1);
// As the environment describes it, with its faults.
Machine this_machine();

}  // namespace standin
