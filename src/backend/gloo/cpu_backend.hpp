#pragma once

#include "backend/backend.hpp"

namespace diag::backend {

// Gloo over TCP, bound to the named network interface. Throws BackendError.
std::unique_ptr<Backend> open_cpu_backend(const std::string& nic);

}  // namespace diag::backend
