#include "rules/pcie.hpp"

#include <fmt/format.h>

namespace diag::rules {

std::optional<RuleHit> judge_pcie(const PcieCase& one) {
  const PcieLink& link = one.link;
  const auto width = std::max(link.max_width, one.peers.width);
  const auto generation = std::max(link.max_generation, one.peers.generation);
  const bool narrow = link.width && link.width < width;
  if (!narrow && !(link.generation && link.generation < generation)) return std::nullopt;

  const bool narrower_than_peers = link.width && link.width < one.peers.width;
  const bool behind_peers =
      narrower_than_peers || (link.generation && link.generation < one.peers.generation);
  const auto gbyte = pcie_gbyte(link.generation ? link.generation : generation, link.width);
  const auto caps = [&](double gbit) { return gbyte && *gbyte * 8 < gbit; };
  // A newer card in an older slot is common, and a hypervisor may give a guest less, or invent it.
  if (!behind_peers && !caps(one.all_gbit) && (!narrow || one.emulated)) return std::nullopt;

  const bool fails = behind_peers ? narrower_than_peers || caps(one.all_gbit)
                                  : caps(one.port_gbit) && !one.emulated;
  const char* fact = narrow ? "a PCIe width of" : "a PCIe generation of";
  const int value = narrow ? *link.width : *link.generation;
  const int expected = narrow ? *width : *generation;
  RuleHit hit{.text = fmt::format("has {} {}, where it can have {}", fact, value, expected),
              .evidence = {{"fact", fact}, {"value", value}, {"usual", expected}, {"pcie", link}},
              .severity = fails ? Severity::kFail : Severity::kWarn};
  if (caps(one.all_gbit)) {
    hit.text +=
        fmt::format(", so it carries {:.0f} of the network's {:g} Gb/s", *gbyte * 8, one.all_gbit);
  }
  if (!behind_peers) {
    hit.remedy = Remedy::kFixConfig;
    hit.action =
        "No like device does better. Check the slot and the BIOS's PCIe settings, then compare "
        "LnkSta with LnkCap in lspci -vv.";
  }
  return hit;
}

}  // namespace diag::rules
