#pragma once

#include <set>

#include "rules/machine/machine_type.hpp"

namespace diag::rules {

// Measurements that include a node of `blamed` are left out: their cause is known.
std::vector<Finding> check_floors(const MachineType& type, const Report& report,
                                  const std::set<std::string>& blamed);

}  // namespace diag::rules
