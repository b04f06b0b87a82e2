#include "support/support.hpp"

#include <fstream>

#include "report/io.hpp"

namespace diag::test {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "nccl-diag-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, const std::string& text) const {
  const auto file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << text;
  return file;
}

Captured run_program(std::vector<std::string> arguments, const Environment& environment) {
  arguments.insert(arguments.begin(), kProgram);
  return capture({.arguments = arguments, .environment = environment}, 240);
}

Report read_valid_report(const std::string& path) {
  const auto checked =
      capture({.arguments = {SOURCE_DIR "/scripts/ci/validate-report", path}}, 120);
  EXPECT_EQ(checked.exit.code, 0) << checked.out << checked.err;
  return read_report(path);
}

void expect_valid(const Report& report) {
  const TempDir folder;
  read_valid_report(folder.write("report.json", to_json_text(report)));
}

std::vector<Finding> findings_of(const Report& report, Severity severity) {
  std::vector<Finding> found;
  std::ranges::copy_if(report.findings, std::back_inserter(found),
                       [&](const Finding& finding) { return finding.severity == severity; });
  return found;
}

}  // namespace diag::test
