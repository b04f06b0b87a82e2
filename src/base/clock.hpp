#pragma once

#include <string>

namespace diag {

// Seconds on a monotonic clock that all processes of one machine share.
double now_s();
void sleep_s(double seconds);
// The wall clock in RFC 3339, such as 2026-01-31T12:00:00Z.
std::string utc_timestamp();

}  // namespace diag
