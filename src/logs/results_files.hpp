#pragma once

#include "logs/logged_test.hpp"

// The files that nccl-tests writes under -J, and rccl-tests under -Z json or -Z csv.
namespace diag::logs {

bool looks_like_nccl_json(std::string_view text);
ParsedLog parse_nccl_json(std::string_view text);

bool looks_like_rccl_json(std::string_view text);
ParsedLog parse_rccl_json(std::string_view text);

bool looks_like_rccl_csv(std::string_view text);
ParsedLog parse_rccl_csv(std::string_view text);

}  // namespace diag::logs
