#pragma once

#include "logs/nccl_tests.hpp"

namespace diag::logs {

// The tests in a file of any format that is known. None if it is of another.
ParsedLog read_log(std::string_view text);

}  // namespace diag::logs
