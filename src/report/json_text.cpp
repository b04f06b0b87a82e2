#include "report/json_text.hpp"

#include <fmt/format.h>

#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace diag {
namespace {

// From an opening quote to its closing one, or to the end of the text.
size_t closing_quote(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return std::min(at, text.size());
}

}  // namespace

std::optional<size_t> json_extent(std::string_view text) {
  std::vector<size_t> members;  // of each open container
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      const size_t end = closing_quote(text, i);
      if (contains(text.substr(i, end - i), "\n")) return std::nullopt;  // cut inside a string
      i = end;
    } else if (c == '{' || c == '[') {
      members.push_back(0);
      if (members.size() > kMostJsonDepth) {
        throw InputError(fmt::format("its nesting is deeper than the limit of {}", kMostJsonDepth));
      }
    } else if (members.empty()) {
      return std::nullopt;
    } else if (c == '}' || c == ']') {
      members.pop_back();
      if (members.empty()) return i + 1;
    } else if (c == ':' && ++members.back() > kMostJsonMembers) {
      throw InputError(
          fmt::format("an object has more properties than the limit of {}", kMostJsonMembers));
    }
  }
  return std::nullopt;
}

void for_each_json_item(std::string_view container,
                        const std::function<void(std::string_view)>& visit) {
  if (container.back() != (container.front() == '{' ? '}' : ']')) {
    throw InputError("it is not valid JSON: its brackets do not match");
  }
  const std::string_view inside = trim(container.substr(1, container.size() - 2));
  if (inside.empty()) return;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < inside.size(); ++i) {
    const char c = inside[i];
    if (c == '"') i = closing_quote(inside, i);
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c != ',' || depth != 0) continue;
    visit(trim(inside.substr(start, i - start)));
    start = i + 1;
  }
  visit(trim(inside.substr(start)));
}

std::pair<std::string_view, std::string_view> split_json_member(std::string_view item) {
  if (item.empty()) throw InputError("it is not valid JSON: it has a comma too many");
  const size_t key_end = std::min(closing_quote(item, 0) + 1, item.size());
  const std::string_view rest = trim(item.substr(key_end));
  if (!item.starts_with('"') || !rest.starts_with(':') || rest.size() < 2) {
    throw InputError(fmt::format("it is not valid JSON near '{}'", item.substr(0, 40)));
  }
  return {item.substr(0, key_end), trim(rest.substr(1))};
}

void append_compact_json(std::string& out, std::string_view json) {
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] != '"') {
      if (static_cast<unsigned char>(json[i]) > ' ') out += json[i];
      continue;
    }
    for (const size_t end = closing_quote(json, i); i < end; ++i) {
      const bool c1 = json[i] == '\xc2' && static_cast<unsigned char>(json[i + 1]) < 0xa0;
      if (c1 || json[i] == '\x7f') {
        out += fmt::format("\\u{:04x}", static_cast<unsigned char>(json[c1 ? ++i : i]));
      } else {
        out += json[i];
      }
    }
    out += '"';
  }
}

std::string set_off_inner_verdicts(std::string_view json) {
  constexpr std::string_view kKey = "\"verdict\":";
  std::string out;
  for (size_t at = json.find(kKey); at != json.npos; at = json.find(kKey)) {
    out += json.substr(0, at + kKey.size());
    out += ' ';
    json.remove_prefix(at + kKey.size());
  }
  out += json;
  return out;
}

}  // namespace diag
