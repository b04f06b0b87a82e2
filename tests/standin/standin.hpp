#pragma once

#include <string>

#include "base/process.hpp"

// For tests that use the stand-in libraries. See README.md, and depend on the target `standin`.
namespace diag::test {

inline const std::string kStandinFolder = BINARY_DIR "/tests/standin/lib";

// A version that README.md lists. The loader's search finds 2.28.9.
inline std::string standin_nccl(const std::string& version = "2.28.9") {
  return kStandinFolder + (version == "2.28.9" ? "" : "/nccl-" + version) + "/libnccl.so.2";
}

// Makes a program load the stand-ins.
inline Environment standin_environment(int gpus, const std::string& faults = "") {
  return {{"LD_LIBRARY_PATH", kStandinFolder},
          {"STANDIN_GPUS", std::to_string(gpus)},
          {"STANDIN_FAULTS", faults}};
}

}  // namespace diag::test
