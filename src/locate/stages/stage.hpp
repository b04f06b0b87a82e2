#pragma once

#include <functional>

#include "base/numbering.hpp"
#include "locate/faults/fault.hpp"
#include "locate/locator.hpp"
#include "locate/search/pair_search.hpp"
#include "topology/topology.hpp"

// What the steps of one cycle over the cluster have in common.
namespace diag::locate {

struct CyclePlan {
  LocatorOptions options;
  unsigned number = 0;  // later cycles draw other pairs
  bool judge_speed = true;
};

// What a stage has to say, besides its faults.
struct StageNotes {
  std::vector<Finding> findings;
  std::vector<Gap> gaps;
};

class Stage {
 public:
  virtual ~Stage() = default;
  virtual std::optional<Round> next() = 0;
  virtual void record(const Round& round, const std::vector<ProbeResult>& results) = 0;
  virtual void drop(int node) = 0;
  virtual std::vector<Fault> faults() const = 0;
  virtual void add_notes(StageNotes& notes) const = 0;
};

// Empty for a probe that was not tested.
std::optional<PairResult> reading_of(Pair pair, const ProbeResult& result);
std::vector<std::optional<PairResult>> readings_of(const PairRound& pair_round,
                                                   const std::vector<ProbeResult>& results);
double transfer_time_s(Level level, Load load);
std::vector<Policy> hard_policies();

using EndpointNamer = std::function<Suspect(int endpoint)>;

// The confirmed boundaries, paths and pairing groups of one fault mode. `rail_name` names a pairing
// group.
std::vector<Fault> fabric_faults(const Diagnosis& diagnosis, FaultMode mode,
                                 const std::string& probe, const EndpointNamer& name,
                                 const std::function<std::string(int pairing_group)>& rail_name,
                                 size_t group_count);

// Congestion, dips, failures that did not repeat, and whatever was left unconfirmed.
void note_search(const PairSearch& search, const std::string& probe, const EndpointNamer& name,
                 bool finished, StageNotes& notes);
Finding congestion_finding(const std::string& probe, std::string summary, Json evidence);

}  // namespace diag::locate
