#pragma once

#include <gloo/context.h>

#include "backend/backend.hpp"

namespace diag::backend {

// Runs one operation to its end, with the meaning that NCCL gives it.
void run_on_gloo(const std::shared_ptr<gloo::Context>& context, const Operation& operation);

}  // namespace diag::backend
