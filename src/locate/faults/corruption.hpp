#pragma once

#include <set>

#include "locate/faults/fault.hpp"
#include "locate/probe.hpp"
#include "topology/topology.hpp"

namespace diag::locate {

// Wrong data is located across all kinds of probe at once. It may come and go, so unlike slowness
// it is never excused by a later good reading: every incident ends up in a fault.
class CorruptionLog {
 public:
  void record(const Probe& probe, const ProbeResult& result);
  std::vector<Fault> faults(const Topology& topology) const;

 private:
  struct Incident {
    ProbeKind kind = ProbeKind::kLink;
    std::vector<int> ranks;
    std::vector<Corruption> arrivals;
  };
  using Incidents = std::vector<const Incident*>;

  std::set<int> common_to_pairs(const Incidents& incidents) const;
  static std::set<int> lone_receivers(const Incidents& incidents);
  static Fault fault_of(Scope scope, std::vector<Suspect> suspects, const Incidents& incidents);
  static std::vector<Fault> unlocated(const Topology& topology, const Incidents& incidents);

  std::vector<Incident> incidents_;
  std::set<std::pair<ProbeKind, int>> clean_in_a_pair_;
};

std::string probe_name(ProbeKind kind);

}  // namespace diag::locate
