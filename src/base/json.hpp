#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/names.hpp"

namespace diag {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as a log may hold, become U+FFFD.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

template <class T>
void put_field(Json& json, const char* key, const T& value) {
  if constexpr (NamedEnum<T>) {
    json[key] = name_of(value);
  } else {
    json[key] = value;
  }
}

template <class T>
void put_field(Json& json, const char* key, const std::optional<T>& value) {
  if (value) put_field(json, key, *value);
}

template <class T>
void get_field(const Json& json, const char* key, T& value) {
  const auto found = json.find(key);
  if (found == json.end() || found->is_null()) return;
  if constexpr (NamedEnum<T>) {
    value = parse_name<T>(found->template get<std::string>(), key);
  } else {
    value = found->template get<T>();
  }
}

template <class T>
void get_field(const Json& json, const char* key, std::optional<T>& value) {
  const auto found = json.find(key);
  if (found != json.end() && !found->is_null()) get_field(json, key, value.emplace());
}

}  // namespace diag

// NOLINTBEGIN(bugprone-macro-parentheses)
// Declares a struct's JSON conversions. They are defined in a source file, to keep builds quick.
#define DIAG_DECLARE_JSON(Type)                \
  void to_json(diag::Json& json, const Type&); \
  void from_json(const diag::Json& json, Type&)

#define DIAG_PUT_FIELD(field) diag::put_field(json, #field, value.field);
#define DIAG_GET_FIELD(field) diag::get_field(json, #field, value.field);

// Defines them from the members' names. An empty optional is left out, and an absent key leaves
// the member's default.
#define DIAG_DEFINE_JSON(Type, ...)                                        \
  void to_json(diag::Json& json, const Type& value) {                      \
    json = diag::Json::object();                                           \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(DIAG_PUT_FIELD, __VA_ARGS__)) \
  }                                                                        \
  void from_json(const diag::Json& json, Type& value) {                    \
    json.get_ref<const diag::Json::object_t&>(); /* throws unless it is */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(DIAG_GET_FIELD, __VA_ARGS__)) \
  }
// NOLINTEND(bugprone-macro-parentheses)
