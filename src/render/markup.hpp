#pragma once

#include <string>
#include <string_view>

namespace diag::render {

// Safe as text or as a quoted attribute of HTML and XML.
std::string escape_markup(std::string_view text);

}  // namespace diag::render
