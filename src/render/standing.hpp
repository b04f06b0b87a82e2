#pragma once

#include <ctime>

#include "report/verdict.hpp"

// What stands beside the verdict in every format, and says how far it can be trusted. Nothing here
// is escaped yet.
namespace diag::render {

// The gaps that bound the verdict, those that make it incomplete first.
std::vector<const Gap*> bounding_gaps(const Report& report);
// "what: reason".
std::string describe_gap(const Gap& gap);
// "the run did not finish", "2 required checks were not made", or empty.
std::string why_incomplete(const Report& report);

// "2 faults found", or "no fault found, but 1 required check was not made".
std::string verdict_sentence(const Report& report);
// "Tested 2 of 2 nodes, 8 of 16 paths (50%); smallest visible loss 4%", or empty.
std::string coverage_sentence(const Coverage& coverage);

// The names of the nodes that have each verdict, the worst first.
std::map<NodeVerdict, std::vector<std::string>, std::greater<>> nodes_by_verdict(
    const Report& report);

// Empty if the report's time cannot be read.
std::optional<std::time_t> start_time_of(const Report& report);
// "the report is 3 days old: ...", or empty within an hour of the run's end.
std::string age_notice(const Report& report, std::time_t now);

}  // namespace diag::render
