#include "compare/chance.hpp"

#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>

namespace diag::compare {

namespace math = boost::math;
// On arm64 a long double is emulated, and slow.
using InDoubles = math::policies::policy<math::policies::promote_double<false>>;

double critical_value(double risk, std::optional<double> freedom) {
  if (!freedom) return math::quantile(math::complement(math::normal(), risk));
  return math::quantile(
      math::complement(math::students_t_distribution<double, InDoubles>(*freedom), risk));
}

double chance_of_so_many_slower(size_t slower, size_t faster) {
  return math::cdf(math::binomial_distribution<double, InDoubles>(slower + faster, 0.5), faster);
}

}  // namespace diag::compare
