#include "base/file.hpp"
#include "report/io.hpp"
#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> released_reports() {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::recursive_directory_iterator(SOURCE_DIR "/tests/reports")) {
    if (entry.path().extension() == ".json") paths.push_back(entry.path());
  }
  EXPECT_GE(paths.size(), 4);
  return paths;
}

TEST(ReleasedReports, AreReadWhole) {
  for (const fs::path& path : released_reports()) {
    const auto written = nlohmann::json::parse(read_text(path, 1 << 20));
    const auto read = nlohmann::json::parse(to_json_text(read_valid_report(path)));
    for (const auto& change : nlohmann::json::diff(written, read)) {
      EXPECT_EQ(change["op"], "add") << path << change;
    }
  }
}

TEST(ReleasedReports, OpenInEveryFormatAndGiveTheSameSuspects) {
  for (const fs::path& path : released_reports()) {
    const Report report = read_report(path);
    for (const char* format : {"text", "json", "html", "junit", "prometheus"}) {
      const Captured shown = run_program({"show", path, "--format", format, "--exit-code"});
      EXPECT_EQ(shown.exit.code, exit_code_of(report)) << path << shown.err;
      for (const Finding& finding : findings_of(report, Severity::kFail)) {
        if (!finding.suspects.empty()) {
          EXPECT_THAT(shown.out, testing::HasSubstr(finding.id));
        }
      }
    }
    EXPECT_EQ(run_program({"show", path, "--suspects"}).out,
              read_text(fs::path(path).replace_extension(".suspects"), 1 << 20))
        << path;
  }
}

}  // namespace
}  // namespace diag::test
