nccl_diag_module(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/base/version.hpp CONTENT [[
#pragma once
namespace diag {
inline constexpr const char* kVersion = "@PROJECT_VERSION@";
}
]] @ONLY)
target_include_directories(diag_base PUBLIC ${PROJECT_BINARY_DIR}/generated)
