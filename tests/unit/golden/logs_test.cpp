#include <random>

#include "../import/logs.hpp"
#include "golden.hpp"

namespace diag::test {
namespace {

std::string table_of(double busbw, int wrong = 0) {
  const std::string reading =
      fmt::format("{:.1f} {:.2f} {:.2f} {}", (1 << 30) / 1e3 / busbw, busbw, busbw, wrong);
  return fmt::format("1073741824 268435456 float sum -1 {0} {0}\n", reading);
}

// Every pair of six nodes.
Report import_pairs(unsigned seed) {
  std::mt19937 random(seed);
  const unsigned odd = random() % 6;
  import::Importer importer;
  for (unsigned a = 0; a < 6; ++a) {
    for (unsigned b = a + 1; b < 6; ++b) {
      const double busbw = 40 + static_cast<double>(random() % 100) / 100;
      const bool on_node = a == odd || b == odd;
      const bool on_path = a == 1 && b == 4;
      const std::array<std::string, 9> endings = {
          table_of(busbw) + kLogFooter,
          table_of(on_node ? busbw / 2 : busbw) + kLogFooter,
          table_of(on_path ? busbw / 4 : busbw) + kLogFooter,
          table_of(a / 3 != b / 3 ? busbw / 3 : busbw) + kLogFooter,
          table_of(busbw, on_path ? 7 : 0) + kLogFooter,
          on_path ? "" : table_of(busbw) + kLogFooter,
          on_node ? "n0: Test NCCL failure common.cu:1 'remote process exited or there was a "
                    "network error'\n"
                  : table_of(busbw) + kLogFooter,
          table_of(busbw) + (on_path ? "512 128 float 1.5 2.5\n" : "") + kLogFooter,
          table_of(busbw) + "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 40" +
              (on_path ? " FAILED\n" : "\n"),
      };
      importer.add_log(fmt::format("all_reduce_perf-{}-{}.log", a, b),
                       log_heading({fmt::format("n{}", a), fmt::format("n{}", b)}) +
                           endings[seed % endings.size()]);
    }
  }
  return importer.finish();
}

TEST(Golden, ImportedLogs) { expect_golden("logs", 9, import_pairs); }

}  // namespace
}  // namespace diag::test
