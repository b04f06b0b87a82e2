#pragma once

#include "logs/logged_test.hpp"

namespace diag::logs {

// The tests in a file of any format that is known. None if it is of another.
ParsedLog read_log(std::string_view text);

// Whether it is the JSON or CSV that nccl-tests or rccl-tests wrote.
bool is_results_file(std::string_view text);

}  // namespace diag::logs
