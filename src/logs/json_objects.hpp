#pragma once

#include <functional>

#include "base/json.hpp"

// JSON as a test leaves it: one object, a list of them or one to a line, and perhaps cut short.
namespace diag::logs {

bool starts_with_object(std::string_view text);

// Each outermost object with the line that it starts on. One that never closes is the last, and one
// that is nested past the limit is passed as empty text.
void for_each_object(std::string_view text,
                     const std::function<void(std::string_view object, size_t line)>& visit);

// As much as stands before the first error.
Json parse_up_to_error(std::string_view text);

// Null if there is none.
const Json& member_of(const Json& object, const char* key);
// A string as it is, since these files quote some numbers, and a number as text. Otherwise empty.
std::string text_of(const Json& value);

}  // namespace diag::logs
