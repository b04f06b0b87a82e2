#pragma once

#include "logs/nccl_tests.hpp"

namespace diag::import {

// The test's own name, or else the one collective that its columns and figures allow, with the
// command line and then the file's name to settle a tie. Otherwise "unknown".
// `ranks` is 0 where the log does not list them.
std::string collective_of(const logs::LoggedTest& test, size_t ranks, std::string_view file_name);

// busbw over algbw, where it can be known.
std::optional<double> bus_factor_of(const logs::LoggedTest& test, const std::string& collective,
                                    size_t ranks);

}  // namespace diag::import
