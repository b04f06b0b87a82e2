#include "logs/json_objects.hpp"

#include <algorithm>
#include <sstream>

#include "base/text.hpp"
#include "logs/line.hpp"
#include "report/json_text.hpp"

namespace diag::logs {

bool starts_with_object(std::string_view text) {
  text = trim(text);
  // A copy from a ticket may have a fence or a comment before it.
  while (text.starts_with("```") || text.starts_with("//") || text.starts_with('#')) {
    take_line(text);
    text = trim(text);
  }
  return (text.starts_with('[') ? trim(text.substr(1)) : text).starts_with('{');
}

void for_each_object(std::string_view text,
                     const std::function<void(std::string_view object, size_t line)>& visit) {
  size_t line = 1;
  const auto skip = [&](size_t length) {
    line += std::ranges::count(text.substr(0, length), '\n');
    text.remove_prefix(length);
  };
  while (contains(text, "{")) {
    skip(text.find('{'));
    size_t length = 0;
    try {
      length = json_extent(text).value_or(text.size());
    } catch (const InputError&) {
      return visit("", line);
    }
    visit(text.substr(0, length), line);
    skip(length);
  }
}

Json parse_up_to_error(std::string_view text) {
  Json json;
  try {
    std::istringstream stream{std::string(text)};
    stream >> json;  // builds in place, unlike Json::parse
  } catch (const Json::exception&) {
    return json;
  }
  return json;
}

const Json& member_of(const Json& object, const char* key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

std::string text_of(const Json& value) {
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  return value.is_number() || value.is_boolean() ? std::string(without_zero_fraction(dump(value)))
                                                 : "";
}

}  // namespace diag::logs
