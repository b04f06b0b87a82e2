#pragma once

#include "logs/logged_test.hpp"

namespace diag::logs {

// Finds the runs of nccl-tests or rccl-tests in a job's output.
ParsedLog parse_log(std::string_view text);

}  // namespace diag::logs
