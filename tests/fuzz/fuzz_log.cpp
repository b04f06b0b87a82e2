#include <cstdlib>

#include "import/infer.hpp"
#include "logs/readers.hpp"

// The readers alone, which run far more inputs a second than all that fuzz_input covers.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const diag::logs::ParsedLog log =
      diag::logs::read_log({reinterpret_cast<const char*>(data), size});
  for (const diag::logs::LoggedTest& test : log.tests) {
    for (const diag::logs::Row& row : test.rows) {
      if (row.readings.empty() || row.readings.size() > 2) std::abort();
    }
    const size_t ranks = diag::import::rank_count_of(test);
    if (diag::import::has_every_size(test) && test.rows.empty()) std::abort();
    const auto factor =
        diag::import::bus_factor_of(test, diag::import::collective_of(test, ranks, "log"), ranks);
    if (factor && !(*factor >= 0)) std::abort();
  }
  return 0;
}
