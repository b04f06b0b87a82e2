#pragma once

#include <fmt/format.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

// Gives an enum its spellings, in the order of its values, for JSON, options and messages.
#define DIAG_NAME_ENUM(Enum, ...) \
  constexpr auto enum_names(Enum) { return std::to_array<std::string_view>({__VA_ARGS__}); }

namespace diag {

template <class T>
concept NamedEnum = requires(T value) {
  enum_names(value);
};

template <NamedEnum T>
std::string name_of(T value) {
  return std::string(enum_names(value).at(static_cast<size_t>(value)));
}

template <NamedEnum T>
std::vector<T> all_values() {
  std::vector<T> values(enum_names(T{}).size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i);
  return values;
}

template <NamedEnum T>
std::optional<T> find_name(std::string_view name) {
  const auto names = enum_names(T{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<T>(i);
  }
  return std::nullopt;
}

template <NamedEnum T>
T parse_name(std::string_view name, std::string_view what) {
  if (const auto value = find_name<T>(name)) return *value;
  const auto names = enum_names(T{});
  throw InputError(fmt::format("unknown {} '{}': use one of {}", what, name,
                               fmt::join(names.begin(), names.end(), ", ")));
}

}  // namespace diag
