#pragma once

#include <functional>

#include "diagnose/fault.hpp"
#include "diagnose/inquiry.hpp"
#include "diagnose/roster.hpp"

// What the steps of one pass over the cluster have in common.
namespace diag::locate {

struct PassPlan {
  LocatorOptions options;
  unsigned number = 0;  // later passes draw other pairs
  bool judge_speed = true;
};

// What a stage has to say, besides its faults.
struct Remarks {
  std::vector<Finding> findings;
  std::vector<Gap> gaps;
};

class Stage {
 public:
  virtual ~Stage() = default;
  virtual std::optional<Round> next() = 0;
  virtual void record(const Round& round, const std::vector<ProbeResult>& results) = 0;
  virtual void drop(int machine) = 0;
  virtual std::vector<Fault> faults() const = 0;
  virtual void remark(Remarks& remarks) const = 0;
};

// Empty for a probe that was not tested.
std::optional<Reading> reading_of(Pair pair, const ProbeResult& result);
std::vector<std::optional<Reading>> readings_of(const Batch& batch,
                                                const std::vector<ProbeResult>& results);
double transfer_time_s(Level level, Load load);
std::vector<Policy> hard_policies();

using EndNamer = std::function<Suspect(int end)>;

// The confirmed boundaries, paths and pools of one symptom. `rail_name` names a pool.
std::vector<Fault> fabric_faults(const Explanation& explanation, Symptom symptom,
                                 const std::string& probe, const EndNamer& name,
                                 const std::function<std::string(int pool)>& rail_name,
                                 size_t pool_count);

// Congestion, dips, failures that did not repeat, and whatever was left unconfirmed.
void remark_on(const Inquiry& inquiry, const std::string& probe, const EndNamer& name,
               bool finished, Remarks& remarks);
Finding congestion_finding(std::string summary, Json evidence);

}  // namespace diag::locate
