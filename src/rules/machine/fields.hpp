#pragma once

#include "base/json.hpp"
#include "base/process.hpp"

namespace diag::rules {

// One object of a user's JSON file, read strictly: a misspelt key would switch a check off.
// Everything throws InputError with the key's place, such as "nics.count".
class Fields {
 public:
  Fields(const Json& json, std::string place, const std::vector<std::string>& keys);

  bool has(const char* key) const { return json_.contains(key); }
  void require(const std::vector<std::string>& keys) const;
  Fields object(const char* key, const std::vector<std::string>& keys) const;
  std::vector<Fields> objects(const char* key, const std::vector<std::string>& keys) const;

  std::optional<std::string> text(const char* key) const;
  std::optional<double> positive(const char* key) const;
  std::optional<int> count(const char* key) const;
  std::vector<uint64_t> sizes(const char* key) const;
  Environment variables(const char* key) const;

  template <NamedEnum T>
  std::optional<T> name(const char* key) const {
    const auto value = text(key);
    if (!value) return std::nullopt;
    return parse_name<T>(*value, place_ + key);
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view wanted) const;

 private:
  const Json& json_;
  std::string place_;
};

// Refuses a key that is given twice, where a plain parser would keep the last.
Json parse_strict_json(const std::string& text);

}  // namespace diag::rules
