#pragma once

#include <string>

#include "collective/pattern.hpp"

// Test data and arithmetic in host memory. Counts are in elements.
namespace diag {

void fill_on_host(void* data, uint64_t count, const Pattern& pattern);
Mismatch verify_on_host(const void* data, uint64_t count, const Pattern& pattern);

// out = a op b, where `out` may be either input. kAvg adds: call finish_average on the total.
void reduce_on_host(DataType type, RedOp op, void* out, const void* a, const void* b,
                    uint64_t count);
void finish_average(DataType type, void* data, uint64_t count, int ranks);

// An element's value, for a person to read.
std::string format_element(DataType type, uint64_t bits);

}  // namespace diag
