#pragma once

#include "diagnose/stage.hpp"

namespace diag::locate {

// The ranks of one node, or of one multi-node NVLink domain, are a team. Each team runs an
// all_reduce, and one that is odd is taken apart into pairs to find the GPU.
class TeamStage : public Stage {
 public:
  enum class Of { kNodes, kDomains };
  TeamStage(const Roster& roster, const PassPlan& plan, Of of,
            const std::set<int>& machines_left_out);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int machine) override;
  std::vector<Fault> faults() const override;
  void remark(Remarks& remarks) const override;

 private:
  struct Team {
    std::string name;
    std::vector<int> ranks;
    int kind = 0;
    std::optional<double> expected_busbw;
    std::vector<double> rates;
    int attempts = 0;
    int failures = 0;
    int corruptions = 0;
    bool last_failed = false;
    bool dropped = false;
  };
  struct Peers {
    double busbw = 0;
    size_t teams = 0;
  };

  std::map<int, Peers> peers() const;
  // Its best rate over that of its peers, if that is low and the readings agree.
  std::optional<double> shortfall(const Team& team, const std::map<int, Peers>& peers) const;
  bool below_expected(const Team& team) const;
  std::optional<Round> run_whole(const std::function<bool(const Team&)>& wanted);
  void start_pairs();
  std::vector<Fault> pair_faults() const;
  Fault team_fault(const Team& team, Symptom symptom, const Extent& extent) const;

  const Roster& roster_;
  PassPlan plan_;
  Of of_;
  std::vector<Team> teams_;
  std::vector<size_t> running_;  // the teams of the round that is out, if it is not one of pairs
  std::optional<Inquiry> pairs_;
  std::vector<int> pair_ranks_;  // by end
  std::vector<size_t> pair_teams_;
  Batch batch_;
  bool finished_ = false;
};

}  // namespace diag::locate
