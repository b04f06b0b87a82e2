#pragma once

#include "facts/pci.hpp"

// All that is asked of hwloc.
namespace diag::facts {

// Sets the CPU and NUMA facts of this machine.
void read_processors(Host& host, Reasons& unknown);

// The PCI devices of an hwloc export, and its CPU and NUMA facts. Throws InputError with the cause.
std::vector<PciDevice> read_topology_xml(const std::string& path, Host& host);

}  // namespace diag::facts
