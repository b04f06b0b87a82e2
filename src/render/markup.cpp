#include "render/markup.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace diag::render {

std::string escape_markup(std::string_view text) {
  std::string safe;
  for (const char c : printable(text)) {
    if (contains("<>&\"'", {&c, 1})) {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else {
      safe += c;
    }
    // XML forbids these two even as references.
    if (safe.ends_with("\uFFFE") || safe.ends_with("\uFFFF")) safe.back() = '\xbd';
  }
  return safe;
}

}  // namespace diag::render
