#include "render/formats.hpp"
#include "render/summary.hpp"
#include "report/verdict.hpp"

namespace diag::render {

std::string render_suspects(const Report& report) {
  std::string text;
  for (const std::string& node : nodes_to_drain(report)) {
    for (const char& c : node) {
      const auto byte = static_cast<unsigned char>(c);
      const bool plain =
          std::isalnum(byte) != 0 || c == '.' || c == '_' || (c == '-' && &c != node.data());
      text += plain ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
    }
    if (!node.empty()) text += '\n';
  }
  return text;
}

}  // namespace diag::render
