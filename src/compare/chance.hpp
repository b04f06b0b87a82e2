#pragma once

#include <cstddef>
#include <optional>

namespace diag::compare {

// How many standard errors chance exceeds with that risk: the upper quantile of Student's t, or of
// the normal distribution if the error is known and so has no degrees of freedom.
double critical_value(double risk, std::optional<double> freedom);

// The sign test: the chance of so many being slower, if slower and faster are equally likely.
double chance_of_so_many_slower(size_t slower, size_t faster);

}  // namespace diag::compare
