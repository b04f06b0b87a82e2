#pragma once

#include <set>

#include "locate/faults/fault.hpp"
#include "report/report.hpp"

// The half of diagnose_offline that weighs readings.
namespace diag::locate {

class NodeNames {
 public:
  explicit NodeNames(const std::set<std::string>& names) : names_(names.begin(), names.end()) {}
  int index(const std::string& name) const {
    return static_cast<int>(std::ranges::lower_bound(names_, name) - names_.begin());
  }
  Suspect operator()(int index) const { return {names_[index]}; }
  size_t size() const { return names_.size(); }

 private:
  std::vector<std::string> names_;
};

struct RecordedSpeed {
  std::vector<Fault> faults;
  std::vector<Gap> gaps;
  std::set<Pair> measured;
  std::set<Pair> unconfirmed;  // under the failing limit, by one reading
};

RecordedSpeed judge_recorded_speed(const Report& report, const NodeNames& names);

// The nodes, paths and boundaries that explain why these pairs failed.
std::vector<Fault> faults_in_outcomes(std::vector<PairResult> outcomes, const NodeNames& names);

}  // namespace diag::locate
