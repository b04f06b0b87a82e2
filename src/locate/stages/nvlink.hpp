#pragma once

#include "locate/stages/stage.hpp"

namespace diag::locate {

// The ranks of one node, or of one multi-node NVLink domain, are a domain. Each domain runs an
// all_reduce, and one that is odd is taken apart into pairs to find the GPU.
class NvlinkStage : public Stage {
 public:
  enum class Of { kNodes, kDomains };
  NvlinkStage(const Topology& topology, const CyclePlan& plan, Of of,
              const std::set<int>& excluded_nodes);

  std::optional<Round> next() override;
  void record(const Round& round, const std::vector<ProbeResult>& results) override;
  void drop(int node) override;
  std::vector<Fault> faults() const override;
  void add_notes(StageNotes& notes) const override;

  // That of the slowest kind of domain.
  std::optional<double> healthy_busbw() const;

 private:
  struct Domain {
    std::string name;
    std::vector<int> ranks;
    int hardware_class = 0;
    std::optional<double> expected_busbw;
    std::vector<double> rates;
    int attempts = 0;
    int failures = 0;
    int corruptions = 0;
    bool last_failed = false;
    bool dropped = false;
  };
  static constexpr int kDomainAttempts = 3;

  struct Peers {
    double busbw = 0;
    size_t domains = 0;
    int readings = 0;
    int low_readings = 0;
    double noise = 0;  // the standard deviation of a domain's best rate, as a share of it
  };

  std::map<int, Peers> peers() const;
  // Its best rate over that of its peers, if that is low and the readings agree.
  std::optional<double> shortfall(const Domain& domain, const std::map<int, Peers>& peers) const;
  // How often it fell below the failing limit, beside its peers.
  Swings swings(const Domain& domain, const std::map<int, Peers>& peers) const;
  bool is_wired_apart(const EndpointFault& fault) const;
  bool below_expected(const Domain& domain) const;
  std::optional<Round> run_all_reduce(const std::function<bool(const Domain&)>& wanted,
                                      int most_attempts = kDomainAttempts);
  std::optional<Round> repeat_all_reduce();
  void start_pairs();
  std::vector<Fault> pair_faults() const;
  Fault domain_fault(const Domain& domain, FaultMode mode, const FaultMetrics& metrics) const;

  const Topology& topology_;
  CyclePlan plan_;
  Of of_;
  std::vector<Domain> domains_;
  std::vector<size_t> running_;  // the domains of the round that is out, if it is not one of pairs
  std::optional<PairSearch> pairs_;
  std::vector<int> pair_ranks_;  // by endpoint
  std::vector<size_t> pair_domains_;
  PairRound pair_round_;
  bool finished_ = false;
};

}  // namespace diag::locate
