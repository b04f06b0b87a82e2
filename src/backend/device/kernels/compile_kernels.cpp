// A build tool: compiles a CUDA file with NVRTC and writes the definition of kernel_images().
//
//   compile_kernels SOURCE.cu INCLUDE_FOLDER OUTPUT.cpp
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

namespace {

// Machine code also runs on the later GPUs of its major version: sm_80 serves sm_86 and sm_89.
constexpr std::array kArchitectures = {80, 90, 100, 120};
constexpr int kPtxArchitecture = 75;

// NVRTC has no standard library, and memcpy is built in.
constexpr std::array kHeaderNames = {"cstdint", "cstring"};
constexpr std::array kHeaders = {
    "using uint8_t = unsigned char; using uint16_t = unsigned short; using int32_t = int;"
    "using uint32_t = unsigned; using uint64_t = unsigned long; using uintptr_t = unsigned long;",
    ""};

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result));
}

bool is_supported(int architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> supported(count);
  check(nvrtcGetSupportedArchs(supported.data()));
  return std::count(supported.begin(), supported.end(), architecture) > 0;
}

std::string compile(const std::string& source, const std::string& includes, int architecture,
                    bool ptx) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, ("#include \"" + source + "\"").c_str(), "kernels",
                           kHeaders.size(), kHeaders.data(), kHeaderNames.data()));
  const std::string target = (ptx ? "-arch=compute_" : "-arch=sm_") + std::to_string(architecture);
  const std::array options = {"--std=c++20", "-default-device", target.c_str(), "-I",
                              includes.c_str()};
  const nvrtcResult result = nvrtcCompileProgram(program, options.size(), options.data());

  const auto take = [&](auto get_size, auto get_bytes) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get_bytes(program, bytes.data()));
    return bytes;
  };
  std::cerr << take(nvrtcGetProgramLogSize, nvrtcGetProgramLog).data();
  check(result);
  std::string image =
      ptx ? take(nvrtcGetPTXSize, nvrtcGetPTX) : take(nvrtcGetCUBINSize, nvrtcGetCUBIN);
  check(nvrtcDestroyProgram(&program));
  return image;
}

void write_images(const std::string& source, const std::string& includes, const char* path) {
  std::ostringstream arrays;
  std::ostringstream table;
  const auto add = [&](int architecture, bool ptx) {
    const std::string name = (ptx ? "kPtx" : "kSm") + std::to_string(architecture);
    arrays << "alignas(16) static const unsigned char " << name << "[] = \"" << std::oct;
    for (const unsigned char byte : compile(source, includes, architecture, ptx)) {
      arrays << '\\' << unsigned{byte};
    }
    arrays << "\";\n";
    table << "{" << architecture << ", " << std::boolalpha << ptx << ", " << name << "}, ";
  };
  for (const int architecture : kArchitectures) {
    if (is_supported(architecture)) add(architecture, false);
  }
  add(kPtxArchitecture, true);

  std::ofstream out;
  out.exceptions(std::ios::failbit | std::ios::badbit);
  out.open(path);
  out << "#include \"backend/device/kernels/images.hpp\"\n"
      << arrays.str() << "static const diag::backend::KernelImage kImages[] = {" << table.str()
      << "};\n"
      << "std::span<const diag::backend::KernelImage> diag::backend::kernel_images() { return "
         "kImages; }\n";
  out.close();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("expected SOURCE.cu INCLUDE_FOLDER OUTPUT.cpp");
  write_images(argv[1], argv[2], argv[3]);
} catch (const std::exception& error) {
  std::cerr << "compile_kernels: " << error.what() << "\n";
  return 1;
}
