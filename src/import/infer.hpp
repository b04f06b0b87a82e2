#pragma once

#include "logs/logged_test.hpp"

namespace diag::import {

// How many ranks a test of one communicator had. People shorten the list, so it may be more than
// are listed. 0 if it is more, and the figures do not say how many.
size_t rank_count_of(const logs::LoggedTest& test);

// Whether each size that the test was asked for has its whole row.
bool has_every_size(const logs::LoggedTest& test);

// The test's own name, or else the one collective that its columns and figures allow, with the
// command line and then the file's name to settle a tie. Otherwise "unknown".
// `ranks` is 0 where the log does not list them.
std::string collective_of(const logs::LoggedTest& test, size_t ranks, std::string_view file_name);

// busbw over algbw, where it can be known.
std::optional<double> bus_factor_of(const logs::LoggedTest& test, const std::string& collective,
                                    size_t ranks);

}  // namespace diag::import
