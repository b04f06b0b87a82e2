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

// "2 nodes, 16 ranks, nccl 2.28.9, 94 s".
std::string run_sentence(const Report& report);

// Worst first, and otherwise in the report's order.
std::vector<const Finding*> findings_by_severity(const Report& report);
// "3 nodes: a, b, c", one name alone, or empty. The list stops at `most` names.
std::string describe_nodes(const std::vector<std::string>& nodes, size_t most);
// "node05 (rank 11, NIC mlx5_3)", a boundary's sides, or the nodes that share an error.
std::string place_of(const Finding& finding, size_t most);

// Three or four significant digits, and no exponent for usual values.
std::string format_figure(double value);
// "4%" for 0.04.
std::string format_percent(double share);

}  // namespace diag::render
