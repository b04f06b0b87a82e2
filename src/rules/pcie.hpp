#pragma once

#include "rules/rule.hpp"

namespace diag::rules {

// The widest and the fastest of some devices' PCIe links.
struct BestLink {
  std::optional<int> width;
  std::optional<int> generation;

  void add(const std::optional<int>& its_width, const std::optional<int>& its_generation) {
    width = std::max(width, its_width);
    generation = std::max(generation, its_generation);
  }
};

// A link that may have trained below its device's maximum, or below those of like devices.
struct PcieCase {
  PcieLink link;
  BestLink peers;
  double port_gbit = 0;  // the port that it must feed
  double all_gbit = 0;   // all the ports that it feeds
  bool emulated = false;
};

// It fails if it is narrower than a peer's or caps its port, and drains only if a peer does better.
std::optional<RuleHit> judge_pcie(const PcieCase& one);

}  // namespace diag::rules
