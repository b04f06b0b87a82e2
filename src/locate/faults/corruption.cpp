#include "locate/faults/corruption.hpp"

#include <algorithm>

namespace diag::locate {

std::string probe_name(ProbeKind kind) {
  constexpr std::array kNames = {"link", "all_reduce", "alltoall", "world all_reduce"};
  return kNames.at(static_cast<size_t>(kind));
}

void CorruptionLog::record(const Probe& probe, const ProbeResult& result) {
  if (!result.corruptions.empty()) {
    incidents_.push_back({probe.kind, probe.ranks, result.corruptions});
  } else if (result.status == ProbeResult::Status::kMeasured && probe.ranks.size() == 2) {
    for (const int rank : probe.ranks) clean_in_a_pair_.emplace(probe.kind, rank);
  }
}

// Ranks that corrupt with two partners, each of which is otherwise sound.
std::set<int> CorruptionLog::common_to_pairs(const Incidents& incidents) const {
  std::map<int, std::map<int, ProbeKind>> partners;
  for (const Incident* incident : incidents) {
    if (incident->ranks.size() != 2) continue;
    partners[incident->ranks[0]][incident->ranks[1]] = incident->kind;
    partners[incident->ranks[1]][incident->ranks[0]] = incident->kind;
  }
  std::vector<std::pair<int, int>> candidates;  // by the number of such partners, most first
  const auto witnesses = [&](int rank, const std::set<int>& blamed) {
    return static_cast<int>(
        std::count_if(partners[rank].begin(), partners[rank].end(), [&](const auto& entry) {
          return !blamed.contains(entry.first) &&
                 (partners[entry.first].size() == 1 ||
                  clean_in_a_pair_.contains({entry.second, entry.first}));
        }));
  };
  candidates.reserve(partners.size());
  for (const auto& [rank, own] : partners) candidates.emplace_back(-witnesses(rank, {}), rank);
  std::sort(candidates.begin(), candidates.end());
  std::set<int> blamed;
  for (const auto& [order, rank] : candidates) {
    if (witnesses(rank, blamed) >= 2) blamed.insert(rank);
  }
  return blamed;
}

// Ranks that alone held wrong data, twice. A link by itself does not tell, as it has one receiver.
std::set<int> CorruptionLog::lone_receivers(const Incidents& incidents) {
  std::map<int, int> times;
  std::set<int> in_collectives;
  for (const Incident* incident : incidents) {
    const int rank = incident->arrivals.front().rank;
    if (std::any_of(incident->arrivals.begin(), incident->arrivals.end(),
                    [&](const Corruption& arrival) { return arrival.rank != rank; })) {
      continue;
    }
    ++times[rank];
    const bool one_sender =
        (incident->kind == ProbeKind::kLink || incident->kind == ProbeKind::kAllToAll) &&
        incident->ranks.size() == 2;
    if (!one_sender) in_collectives.insert(rank);
  }
  std::erase_if(in_collectives, [&](int rank) { return times[rank] < 2; });
  return in_collectives;
}

Fault CorruptionLog::fault_of(Scope scope, std::vector<Suspect> suspects,
                              const Incidents& incidents) {
  Fault fault{.mode = FaultMode::kCorruption,
              .scope = scope,
              .probe = probe_name(incidents.front()->kind),
              .metrics = {.confirmed = true, .readings = static_cast<int>(incidents.size())},
              .suspects = std::move(suspects)};
  uint64_t wrong = 0;
  std::set<int> receivers;
  bool only_links = true;
  for (const Incident* incident : incidents) {
    only_links &= incident->kind == ProbeKind::kLink;
    for (const Corruption& arrival : incident->arrivals) {
      wrong += arrival.wrong;
      receivers.insert(arrival.rank);
    }
  }
  if (!fault.suspects.empty() && fault.suspects.front().rank) {
    const bool arrives_here = receivers.contains(*fault.suspects.front().rank);
    if (arrives_here && receivers.size() == 1) fault.metrics.direction = Direction::kReceive;
    if (!arrives_here && only_links) fault.metrics.direction = Direction::kSend;
  }
  const Corruption& first = incidents.front()->arrivals.front();
  fault.evidence = {{"wrong", wrong},
                    {"arrived_at_ranks", receivers},
                    {"first",
                     {{"rank", first.rank},
                      {"offset_bytes", first.offset_bytes},
                      {"expected", first.expected},
                      {"actual", first.actual}}}};
  return fault;
}

std::vector<Fault> CorruptionLog::unlocated(const Topology& topology, const Incidents& incidents) {
  const auto nodes_of = [&](const Incident* incident) {
    std::set<int> nodes;
    for (const int rank : incident->ranks) nodes.insert(topology.ranks()[rank].node);
    return nodes;
  };
  std::map<int, std::set<int>> partners;
  std::set<int> corrupt_inside;
  for (const Incident* incident : incidents) {
    const std::set<int> nodes = nodes_of(incident);
    if (nodes.size() == 1) corrupt_inside.insert(*nodes.begin());
    if (nodes.size() != 2) continue;
    partners[*nodes.begin()].insert(*nodes.rbegin());
    partners[*nodes.rbegin()].insert(*nodes.begin());
  }
  const auto singled_out = [&](int node) {
    return corrupt_inside.contains(node) ||
           std::count_if(partners[node].begin(), partners[node].end(),
                         [&](int partner) { return partners[partner].size() == 1; }) >= 2;
  };
  std::map<std::set<int>, Incidents> by_place;
  std::set<int> involved;
  for (const Incident* incident : incidents) {
    std::set<int> nodes = nodes_of(incident);
    const auto culprit = std::find_if(nodes.begin(), nodes.end(), singled_out);
    if (culprit != nodes.end()) nodes = {*culprit};
    involved.insert(nodes.begin(), nodes.end());
    by_place[nodes].push_back(incident);
  }
  std::vector<Fault> faults;
  const bool everywhere = by_place.size() > 1 && involved.size() * 2 > topology.nodes().size();
  for (const auto& [nodes, own] : by_place) {
    if (everywhere || nodes.size() > 2) {
      Fault& fault =
          faults.emplace_back(fault_of(Scope::kCluster, {}, everywhere ? incidents : own));
      fault.where = fmt::format("among {} nodes", everywhere ? involved.size() : nodes.size());
      if (everywhere) break;
      continue;
    }
    std::vector<Suspect> suspects;
    const bool one_pair =
        std::all_of(own.begin(), own.end(), [&, &first = own.front()](const auto* other) {
          return other->ranks.size() == 2 && other->ranks == first->ranks;
        });
    if (nodes.size() == 2 && one_pair) {
      for (const int rank : own.front()->ranks) suspects.push_back(topology.suspect(rank));
    } else {
      for (const int node : nodes) suspects.push_back({topology.nodes()[node].name});
    }
    const bool path = nodes.size() == 2;
    faults.push_back(fault_of(path ? Scope::kPath : Scope::kNode, std::move(suspects), own));
    if (path) faults.back().note = "The two ends cannot be told apart.";
  }
  return faults;
}

std::vector<Fault> CorruptionLog::faults(const Topology& topology) const {
  Incidents open;
  for (const Incident& incident : incidents_) open.push_back(&incident);
  std::vector<Fault> faults;
  const auto blame = [&](const std::set<int>& ranks) {
    for (const int rank : ranks) {
      const auto own =
          std::stable_partition(open.begin(), open.end(), [&](const Incident* incident) {
            return std::find(incident->ranks.begin(), incident->ranks.end(), rank) ==
                   incident->ranks.end();
          });
      if (own == open.end()) continue;
      faults.push_back(fault_of(Scope::kRank, {topology.suspect(rank)}, {own, open.end()}));
      open.erase(own, open.end());
    }
  };
  blame(common_to_pairs(open));
  blame(lone_receivers(open));
  for (Fault& fault : unlocated(topology, open)) faults.push_back(std::move(fault));
  return faults;
}

}  // namespace diag::locate
