#pragma once

#include "report/node.hpp"

namespace diag::facts {

// Sets the driver and the GPUs that NVML shows to this process. False, with the reason in
// unknown["nvml"], if it cannot be used. Always returns, whichever of its calls hangs.
bool read_nvml(Node& node, int gpus_on_bus);

}  // namespace diag::facts
