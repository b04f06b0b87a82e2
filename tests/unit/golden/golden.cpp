#include "golden.hpp"

#include <cmath>

#include "base/file.hpp"
#include "base/text.hpp"
#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

void expect_kept(const Json& golden, const Json& now, const std::string& path) {
  if (golden.is_number_float() && now.is_number()) {
    // Compilers may fuse a multiplication with an addition.
    EXPECT_NEAR(now.get<double>(), golden.get<double>(), 1e-9 * std::abs(golden.get<double>()))
        << path;
  } else if (golden.is_object()) {
    for (const auto& item : golden.items()) {
      expect_kept(item.value(), now.value(item.key(), Json()), path + "." + item.key());
    }
  } else if (golden.is_array() && golden.size() == now.size()) {
    for (size_t i = 0; i < golden.size(); ++i) {
      expect_kept(golden[i], now[i], fmt::format("{}[{}]", path, i));
    }
  } else {
    EXPECT_EQ(dump(now), dump(golden)) << path;
  }
}

Json outcome_of(const Report& report) {
  return {{"verdict", name_of(verdict_of(report))},
          {"measurements", report.measurements.size()},
          {"findings", report.findings},
          {"coverage", report.coverage}};
}

}  // namespace

void expect_golden(const std::string& name, unsigned seeds,
                   const std::function<Report(unsigned seed)>& make_report) {
  const std::string path = SOURCE_DIR "/tests/unit/golden/" + name + ".jsonl";
  if (get_env("NCCL_DIAG_UPDATE_GOLDEN")) {
    seeds = parse_number<unsigned>(get_env("NCCL_DIAG_TEST_SEEDS").value_or("")).value_or(seeds);
    std::string text;
    for (unsigned seed = 1; seed <= seeds; ++seed) {
      text += dump(outcome_of(make_report(seed))) + "\n";
    }
    write_atomically(path, text);
    GTEST_SKIP() << "wrote " << path;
  }
  const std::vector<std::string> lines = split(read_text(path, size_t{1} << 30), "\n");
  ASSERT_GE(lines.size(), seeds);
  for (unsigned seed = 1; seed <= lines.size(); ++seed) {
    expect_kept(Json::parse(lines[seed - 1]), outcome_of(make_report(seed)),
                fmt::format("{}.jsonl:{} ", name, seed));
  }
}

}  // namespace diag::test
