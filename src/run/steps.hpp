#pragma once

#include "run/team.hpp"

// The steps of `run` and `bench`, in their order. Any of them may throw Stopped.
namespace diag {

// Facts, the backend, and the checks that need no traffic.
void take_roll_call(Job& job);

// Runs the locator's rounds until it has no more.
void run_rounds(Job& job);
void locate_faults(Job& job);

void sweep_world(Job& job);
void compare_two_libraries(Job& job);
void probe_windows(Job& job);
void retry_without_features(Job& job);

// Throws InputError if even the smallest size does not fit in memory.
void run_bench(Job& job);

// Reads the counters again, and makes sure that every rank lived to the end.
void take_closing_call(Job& job);

}  // namespace diag
