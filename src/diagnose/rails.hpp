#pragma once

#include "diagnose/pinning.hpp"
#include "diagnose/stage.hpp"

namespace diag::locate {

// What earlier stages and passes have shown to be not worth probing.
struct Exclusions {
  std::set<int> ranks;
  std::set<int> machines;
  std::set<Pair> rank_pairs;
  std::set<Pair> machine_pairs;
  std::map<int, std::string> sides;  // by machine: equal for those that no boundary parts

  std::string side_of(int machine) const;
  void add(const Roster& roster, const Fault& fault);
};

// Link probes between the ranks of each rail.
class RailStage : public Stage {
 public:
  RailStage(Roster& roster, const PassPlan& plan, const Exclusions& exclusions);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int machine) override;
  std::vector<Fault> faults() const override;
  void remark(Remarks& remarks) const override;

  // A collective over this node went wrong, so its links are measured again.
  void revisit(int machine, bool failed);
  // The ranks of each pair that dipped or failed and then was fine, unless load explains it.
  std::vector<Pair> dips() const;

 private:
  // How one kind of end does as a whole.
  struct Norm {
    double busbw = 0;
    std::optional<double> expected_busbw;
  };

  std::vector<End> make_ends(const Exclusions& exclusions);
  InquirySettings make_settings(const Exclusions& exclusions) const;
  Policy latency_policy() const;
  std::map<int, Norm> norms() const;
  bool falls_short(const Norm& norm, double busbw) const;
  void ask_for_pins();
  std::vector<Fault> end_faults(Symptom symptom) const;
  void remark_on_norms(Remarks& remarks) const;
  std::string rail_name(int pool) const;
  Suspect suspect(int end) const { return roster_.suspect(ranks_[end]); }

  Roster& roster_;
  PassPlan plan_;
  std::vector<int> ranks_;  // by end
  std::vector<int> ends_;   // by rank
  Inquiry inquiry_;
  Pinning pinning_;
  std::optional<Batch> batch_;  // empty while a round of pinned probes is out
  bool finished_ = false;
};

}  // namespace diag::locate
