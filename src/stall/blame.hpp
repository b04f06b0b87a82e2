#pragma once

#include "report/catalogue.hpp"

// The two reasons for which a failure does not take its node out.
namespace diag::stall {

// It stays a failure, and drains nothing until it recurs.
Finding seen_once(Finding finding);

// Like failures of many nodes, each with one suspect, as one finding that lists them.
Finding with_one_cause(const std::vector<Finding>& alike, size_t nodes, Remedy remedy);

}  // namespace diag::stall
