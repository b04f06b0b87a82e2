#include "locate/stages/designs.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbering.hpp"

namespace diag::locate {
namespace {

struct LinkDesign {
  std::string model;
  long gbyte = 0;  // 0 if unknown
  NicPlace place = NicPlace::kSwitch;

  auto operator<=>(const LinkDesign&) const = default;  // NOLINT(modernize-use-nullptr): a misfire
};

// A NIC can do what its board does anywhere on its rail, however many run slower.
std::vector<LinkDesign> link_designs(const Topology& topology) {
  std::map<std::tuple<int, std::string, std::string, NicPlace>, long> fastest;
  std::vector<const long*> rates;
  for (int rank = 0; const RankInfo& info : topology.ranks()) {
    long& gbyte = fastest[{info.rail, info.model, topology.board_of(rank), info.nic_place}];
    gbyte = std::max(gbyte, std::lround(topology.expected_link(rank++).value_or(0)));
    rates.push_back(&gbyte);
  }
  std::vector<LinkDesign> designs;
  designs.reserve(rates.size());
  for (const RankInfo& info : topology.ranks())
    designs.push_back({info.model, *rates[designs.size()], info.nic_place});
  return designs;
}

}  // namespace

std::vector<int> link_classes(const Topology& topology) {
  const std::vector<LinkDesign> designs = link_designs(topology);
  std::map<int, std::map<LinkDesign, size_t>> by_rail;
  for (int rank = 0; const LinkDesign& design : designs)
    ++by_rail[topology.rail_of(rank++)][design];

  // One that few others resemble is judged with the commonest that should be as fast. Where only
  // its distance to its NIC sets it apart, it is more likely degraded than different by design.
  const auto judged_as = [](const LinkDesign& own, const std::map<LinkDesign, size_t>& counts) {
    size_t same_model = 0;
    for (const auto& [design, count] : counts) same_model += design.model == own.model ? count : 0;
    LinkDesign commonest = own;
    if (counts.at(own) > 1 && counts.at(own) * 4 >= same_model) return commonest;
    for (const auto& [design, count] : counts) {
      const bool comparable =
          design.gbyte == own.gbyte ||
          (design.model == own.model && (design.place != own.place || own.gbyte == 0));
      if (comparable && count >= counts.at(commonest)) commonest = design;
    }
    return commonest;
  };
  Numbering<LinkDesign> number_of;
  std::vector<int> classes;
  classes.reserve(designs.size());
  for (int rank = 0; const LinkDesign& design : designs)
    classes.push_back(number_of(judged_as(design, by_rail[topology.rail_of(rank++)])));
  return classes;
}

}  // namespace diag::locate
