#pragma once

#include <array>

#include "base/text.hpp"

namespace diag::rules {

// "2.28.9" as numbers that compare in order. Empty for any other form.
inline std::optional<std::array<unsigned, 3>> parse_nccl_version(std::string_view text) {
  const auto pieces = split(text, ".");
  std::array<unsigned, 3> numbers{};
  if (pieces.size() != numbers.size() || join(pieces, ".") != text) return std::nullopt;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto number = parse_number<unsigned>(pieces[i]);
    if (!number) return std::nullopt;
    numbers[i] = *number;
  }
  return numbers;
}

}  // namespace diag::rules
