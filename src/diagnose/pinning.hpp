#pragma once

#include "diagnose/stage.hpp"

namespace diag::locate {

// Finds which of a suspect rank's several NICs is at fault, by timing each on its own.
class Pinning {
 public:
  explicit Pinning(const Roster& roster) : roster_(roster) {}

  // Does nothing for a rank that has one NIC, is on EFA, or has been added before.
  // `partners` are healthy ranks on its rail.
  void add(int rank, std::vector<int> partners, double healthy_busbw);
  std::optional<Round> next(double transfer_s);
  void record(const std::vector<ProbeResult>& results);
  // Narrows a fault of this rank's to the NICs or the GPU that the pinned probes single out.
  void narrow(int rank, Fault& fault) const;
  void remark(Remarks& remarks) const;

 private:
  struct Trial {
    std::vector<std::string> nics;
    std::vector<int> partners;
    double healthy_busbw = 0;
    std::vector<Reading> readings;  // one for each NIC so far, from the suspect
    bool refused = false;
  };

  const Roster& roster_;
  std::map<int, Trial> trials_;
  std::vector<int> running_;
};

}  // namespace diag::locate
