#pragma once

#include "report/shape.hpp"

// What every format says about a report. Nothing here is escaped yet.
namespace diag::render {

// The bandwidth of one kind of measurement, over all the groups of ranks that ran it.
struct Headline {
  Step step = Step::kWorld;
  std::string operation;
  Shape shape;
  std::optional<int> library;
  size_t readings = 0;
  double busbw = 0;  // the median
  double lowest_busbw = 0;
  std::optional<double> expected_busbw;
  std::optional<uint64_t> bytes;  // of a sweep, whose figure means little without it
};

// Every probe counts, and of each sweep its largest size. The most telling come first.
std::vector<Headline> headlines_of(const Report& report);
// "world all_reduce, 16 ranks on 2 nodes".
std::string label_of(const Headline& headline);
// "48.5 (97%)", or empty.
std::string expectation_of(const Headline& headline);

// "2 faults found".
std::string verdict_sentence(const Report& report);
// "2 nodes, 16 ranks, nccl 2.28.9, 94 s".
std::string run_sentence(const Report& report);
// "2 of 2 nodes, 16 of 16 NICs", or empty.
std::string coverage_sentence(const Coverage& coverage);

// Worst first, and otherwise in the report's order.
std::vector<const Finding*> findings_by_severity(const Report& report);
// "node05 (rank 11, NIC mlx5_3)", or a boundary's sides. Lists stop at `most` names.
std::string place_of(const Finding& finding, size_t most);

// Three or four significant digits, and no exponent for usual values.
std::string format_figure(double value);

}  // namespace diag::render
