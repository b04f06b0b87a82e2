#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "report/report.hpp"

namespace diag::test {

// A folder that is deleted with its contents at the end of the scope.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  ~TempDir();
  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }
  // Makes missing parent folders, and returns the file's path.
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

inline const std::string kProgram = BINARY_DIR "/nccl-diag";
// Real logs and topologies, kept beside the checkout. Tests that need them skip without them.
inline const std::filesystem::path kSharedData = SOURCE_DIR "/../shared/data";

#define SKIP_WITHOUT_SHARED_DATA()                       \
  if (!std::filesystem::exists(diag::test::kSharedData)) \
  GTEST_SKIP() << "no real data at " << diag::test::kSharedData

Captured run_program(std::vector<std::string> arguments, const Environment& environment = {});

// Fails the test unless the file satisfies the shipped JSON Schema.
Report read_valid_report(const std::string& path);
void expect_valid(const Report& report);

std::vector<Finding> findings_of(const Report& report, Severity severity);

}  // namespace diag::test
