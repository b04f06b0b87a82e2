#pragma once

#include <vector>

namespace diag {

// Each needs at least one value.
double mean(const std::vector<double>& values);
// Interpolates between neighbours; `share` runs from 0 to 1.
double quantile(std::vector<double> values, double share);
double median(std::vector<double> values);
// The sample standard deviation, or 0 for one value.
double stdev(const std::vector<double>& values);

}  // namespace diag
