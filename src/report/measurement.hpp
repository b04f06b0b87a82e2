#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/step.hpp"

namespace diag {

// Over the iterations, each taken as the mean of the ranks' times.
struct Spread {
  double min_us = 0;
  double median_us = 0;
  double max_us = 0;
  double stdev_us = 0;
};

// The collective, type and op are text, not enums, because an imported log may hold any.
struct Measurement {
  Step step = Step::kImport;
  std::optional<int> round;
  std::string collective;  // "unknown" where an imported log does not say
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::string type;
  std::string op = "none";
  std::optional<int> root;  // a position in `ranks`
  bool in_place = false;
  // A one-way probe is a broadcast with `ranks` [sender, receiver] and the receiver's `time_us`.
  std::vector<int> ranks;
  std::vector<double> rank_time_us;  // empty for an imported log
  double time_us = 0;
  double algbw = 0;               // GB/s
  double busbw = 0;               // GB/s
  std::optional<uint64_t> wrong;  // elements; empty if unchecked
  std::optional<int> iterations;
  std::optional<Spread> spread;
  std::optional<double> latency_us;      // of a probe's pair
  std::optional<double> expected_busbw;  // derived from link rates
  std::optional<int> library;            // a position in `run.libraries`, where there are two
  std::optional<std::string> source;     // an imported log's "file:line"
};

DIAG_DECLARE_JSON(Spread);
DIAG_DECLARE_JSON(Measurement);

}  // namespace diag
