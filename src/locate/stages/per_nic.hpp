#pragma once

#include "locate/stages/stage.hpp"

namespace diag::locate {

// Finds which of a suspect rank's several NICs is at fault, by timing each on its own.
class PerNicTest {
 public:
  explicit PerNicTest(const Topology& topology) : topology_(topology) {}

  // Does nothing for a rank that has one NIC, is on EFA, or has been added before.
  // `partners` are healthy ranks on its rail.
  void add(int rank, std::vector<int> partners, double healthy_busbw);
  std::optional<Round> next(double transfer_s);
  void record(const Round& round, const std::vector<ProbeResult>& results);
  // Narrows a fault of this rank's to the NICs or the GPU that the pinned probes single out.
  void narrow(int rank, Fault& fault) const;
  void add_notes(StageNotes& notes) const;

 private:
  struct Trial {
    std::vector<std::string> nics;
    std::vector<int> partners;
    double healthy_busbw = 0;
    std::vector<PairResult> readings;  // one for each NIC so far, from the suspect
    bool refused = false;
  };

  const Topology& topology_;
  std::map<int, Trial> trials_;
  std::vector<int> running_;
};

}  // namespace diag::locate
