#pragma once

#include "report/node.hpp"

// Adapters that the PCI bus has and sysfs shows no RDMA device for: the driver is not loaded, or
// the device is in another network namespace. These are the facts that `unknown` then has.
namespace diag {

inline constexpr const char* kHiddenFabricAdapters = "fabric_adapters";  // InfiniBand or EFA
inline constexpr const char* kHiddenRoceAdapters = "roce_adapters";

inline bool has_hidden_adapters(const Node& node) {
  return node.unknown.contains(kHiddenFabricAdapters) || node.unknown.contains(kHiddenRoceAdapters);
}

}  // namespace diag
