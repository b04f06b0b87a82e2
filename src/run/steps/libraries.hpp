#pragma once

#include "run/comm.hpp"

namespace diag::run {

// Calls `pass` with each of the two libraries in turn, several times, and then compares them.
// It stops once `pass` returns false.
void alternate_libraries(RunContext& context,
                         const std::function<bool(int library, int repeat)>& pass);

// Connects the communicators with that library, and notes its version. False if any communicator
// failed.
bool connect_with_library(RunContext& context, std::vector<Comm>& comms, int library);

// Lays what went wrong with the second library on that library, and not on a node.
Finding with_library(const RunContext& context, Finding finding, int library);

}  // namespace diag::run
