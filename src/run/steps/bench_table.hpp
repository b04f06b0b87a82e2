#pragma once

#include "report/report.hpp"
#include "run/options.hpp"

// The text that nccl-tests prints, column for column, for the scripts that parse it.
namespace diag::run {

// `colours` holds each rank's group.
std::string table_preamble(const Report& report, const BenchOptions& bench,
                           const std::vector<uint64_t>& colours);
std::string table_heading();
std::string table_row(const Measurement& out_of_place, const Measurement& in_place);
std::string table_footer(Collective collective, uint64_t wrong, double mean_busbw,
                         const std::string& bandwidth_check);

}  // namespace diag::run
