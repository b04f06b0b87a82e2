#pragma once

#include <unistd.h>

#include "base/text.hpp"
#include "support/live_run.hpp"

// Tests that run on NVIDIA's NCCL and on the stand-in alike, so that the two cannot drift apart.
namespace diag::test {

struct NcclUnderTest {
  std::string library;  // real or standin
  std::string version;
};

inline void PrintTo(const NcclUnderTest& nccl, std::ostream* out) {
  *out << nccl.library << "_" << join(split(nccl.version, "."), "_");
}

inline auto both_libraries(const std::vector<std::string>& versions) {
  std::vector<NcclUnderTest> all;
  for (const std::string& version : versions) {
    all.insert(all.end(), {{"real", version}, {"standin", version}});
  }
  return testing::ValuesIn(all);
}

class OnBoth : public testing::TestWithParam<NcclUnderTest> {
 protected:
  void SetUp() override {
    const auto& [library, version] = GetParam();
    const std::string folder = BINARY_DIR "/tests/real_nccl/lib/nccl-" + version;
    if (library == "real" && !std::filesystem::exists(folder + "/packaged/libnccl.so.2")) {
      GTEST_SKIP() << "it needs x86-64, and scripts/lib/install-cuda --nccl " << version;
    }
    const char* as_root = geteuid() == 0 ? "--" : "--map-root-user";
    if (capture({{"unshare", "--net", "--mount", as_root, "true"}}, 30).exit.code != 0) {
      GTEST_SKIP() << "this user may not make namespaces";
    }
  }

  void run(int nodes, int gpus, const std::string& arguments, const Environment& environment = {}) {
    std::vector<std::string> command = {SOURCE_DIR "/tests/real_nccl/cluster", BINARY_DIR};
    for (const std::string& word :
         split(fmt::format("{} {} {} {} {} --setup-timeout {} --timeout 3", GetParam().library,
                           GetParam().version, nodes, gpus, arguments, setup_timeout_s))) {
      command.push_back(word);
    }
    LiveRun live(command, environment);
    exit_code = live.wait();
    output = live.output();
    report = live.report();
  }

  // "SEVERITY NODE/NIC... CAUSE" for each finding, with its id if no cause was named.
  std::vector<std::string> findings() const {
    std::vector<std::string> lines;
    for (const Finding& finding : report.findings) {
      std::string line = name_of(finding.severity);
      for (const Suspect& suspect : finding.suspects) {
        line += " " + suspect.node + (suspect.nic ? "/" + *suspect.nic : "");
      }
      lines.push_back(line + " " + finding.evidence.value("cause", finding.id));
    }
    return lines;
  }

  void TearDown() override {
    if (HasFailure()) fmt::print("{}\n", output);
  }

  // Faults that hang cost this much each time, so their tests lower it.
  int setup_timeout_s = 30;
  int exit_code = -1;
  std::string output;
  Report report;
};

}  // namespace diag::test
