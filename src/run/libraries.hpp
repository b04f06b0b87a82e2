#pragma once

#include "run/team.hpp"

namespace diag {

// Calls `pass` with each of the two libraries in turn, several times, and then compares them.
// It stops once `pass` returns false.
void alternate_libraries(Job& job, const std::function<bool(int library, int repeat)>& pass);

// Connects the teams with that library, and notes its version. False if any team failed.
bool connect_with_library(Job& job, std::vector<Team>& teams, int library);

// Lays what went wrong with the second library on that library, and not on a node.
Finding with_library(const Job& job, Finding finding, int library);

}  // namespace diag
