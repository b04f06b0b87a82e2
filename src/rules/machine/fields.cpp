#include "rules/machine/fields.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace diag::rules {
namespace {

constexpr int kDeepestNesting = 8;
constexpr uint64_t kLargestCount = 1'000'000;
constexpr uint64_t kLargestSizeBytes = uint64_t{1} << 40;

bool is_whole_up_to(const Json& value, uint64_t most) {
  return value.is_number_unsigned() && value >= 1 && value.get<uint64_t>() <= most;
}

}  // namespace

Fields::Fields(const Json& json, std::string place, const std::vector<std::string>& keys)
    : json_(json), place_(std::move(place)) {
  if (!json.is_object()) {
    throw InputError((place_.empty() ? "the file" : place_) + " must be a JSON object");
  }
  if (!place_.empty()) place_ += '.';
  for (const auto& item : json.items()) {
    if (std::find(keys.begin(), keys.end(), item.key()) != keys.end()) continue;
    throw InputError(
        fmt::format("unknown key '{}{}': use one of {}", place_, item.key(), join(keys)));
  }
}

void Fields::refuse(const std::string& key, std::string_view wanted) const {
  throw InputError(
      fmt::format("{}{} must be {}, not {:.80}", place_, key, wanted, dump(json_.at(key))));
}

void Fields::require(const std::vector<std::string>& keys) const {
  for (const std::string& key : keys) {
    if (!json_.contains(key)) throw InputError(place_ + key + " is missing");
  }
}

Fields Fields::object(const char* key, const std::vector<std::string>& keys) const {
  static const Json empty = Json::object();
  return {has(key) ? json_[key] : empty, place_ + key, keys};
}

std::vector<Fields> Fields::objects(const char* key, const std::vector<std::string>& keys) const {
  std::vector<Fields> items;
  if (!has(key)) return items;
  if (!json_[key].is_array()) refuse(key, "a list");
  for (const Json& item : json_[key]) {
    items.emplace_back(item, fmt::format("{}{}[{}]", place_, key, items.size()), keys);
  }
  return items;
}

std::optional<std::string> Fields::text(const char* key) const {
  if (!has(key)) return std::nullopt;
  if (!json_[key].is_string()) refuse(key, "a text in quotes");
  const std::string value(trim(json_[key].get_ref<const std::string&>()));
  if (value.empty()) refuse(key, "a text");
  return value;
}

std::optional<double> Fields::positive(const char* key) const {
  if (!has(key)) return std::nullopt;
  if (!json_[key].is_number() || json_[key] <= 0) refuse(key, "a number above 0");
  return json_[key].get<double>();
}

std::optional<int> Fields::count(const char* key) const {
  if (!has(key)) return std::nullopt;
  if (!is_whole_up_to(json_[key], kLargestCount)) refuse(key, "a whole number from 1 to 1000000");
  return json_[key].get<int>();
}

std::vector<uint64_t> Fields::sizes(const char* key) const {
  const Json& list = json_.at(key);
  const auto is_size = [](const Json& size) { return is_whole_up_to(size, kLargestSizeBytes); };
  if (!list.is_array() || list.empty() || !std::all_of(list.begin(), list.end(), is_size)) {
    refuse(key, "a list of sizes in bytes, each at most 1 TiB");
  }
  return list.get<std::vector<uint64_t>>();
}

Environment Fields::variables(const char* key) const {
  Environment variables;
  if (!has(key)) return variables;
  if (!json_[key].is_object()) refuse(key, "an object of environment variables");
  for (const auto& item : json_[key].items()) {
    const std::string& variable = item.key();
    const auto is_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (variable.empty() || !std::all_of(variable.begin(), variable.end(), is_name)) {
      throw InputError(fmt::format("{}{}: '{}' is not a variable's name", place_, key, variable));
    }
    if (!item.value().is_string() && !item.value().is_number_integer()) {
      throw InputError(
          fmt::format("{}{}.{} must be a text or a whole number", place_, key, variable));
    }
    variables[variable] =
        item.value().is_string() ? item.value().get<std::string>() : dump(item.value());
  }
  return variables;
}

Json parse_strict_json(const std::string& text) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kDeepestNesting) throw InputError("it is nested too deeply");
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      throw InputError(fmt::format("the key {} is given twice", dump(value)));
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError(
        fmt::format("it is not JSON: {:.300}", message.substr(message.find("] ") + 2)));
  }
}

}  // namespace diag::rules
