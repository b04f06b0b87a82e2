#pragma once

#include <set>

#include "rules/machine/machine_type.hpp"

namespace diag::rules {

// "all_gather of 2 GiB on 2 nodes with NCCL_MNNVL_ENABLE=0".
std::string describe_conditions(const Floor& floor);
// Whether the run's own settings include the floor's. If not, only the measurements whose `source`
// is the floor's conditions count for it.
bool settings_hold(const Floor& floor, const Report& report);

// The floors that a run with this many whole nodes can measure. Of those with the same conditions,
// the highest.
std::vector<Floor> floors_to_measure(const MachineType& type, int usable_nodes);

// For each set of nodes that met the conditions, the mean over the sizes of its best reading.
std::map<std::set<std::string>, double> readings_of(const Floor& floor, const MachineType& type,
                                                    const Report& report);

// Measurements that include a node of `blamed` are left out: their cause is known.
std::vector<Finding> check_floors(const MachineType& type, const Report& report,
                                  const std::set<std::string>& blamed);

}  // namespace diag::rules
