#pragma once

#include <gloo/transport/device.h>

#include "backend/backend.hpp"

namespace diag::backend {

std::unique_ptr<Communicator> make_gloo_communicator(
    const std::shared_ptr<gloo::transport::Device>& device, int rank, int ranks);

}  // namespace diag::backend
