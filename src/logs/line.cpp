#include "logs/line.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace diag::logs {
namespace {

constexpr std::string_view kBlanks = " \t\r";

// The length of the colour code or the "[1,0]<stdout>:" that the text starts with, or 0.
size_t markup_length(std::string_view text) {
  text = text.substr(0, 64);
  if (text.starts_with("\x1b[")) return text.find_first_not_of("0123456789;?", 2) + 1;
  const size_t end = text.find("]<std");
  if (!text.starts_with('[') || end == text.npos || text.find('[', 1) < end) return 0;
  const size_t close = text.find(">:", end);
  return close == text.npos ? 0 : close + 2;
}

// How much of "-1node7" belongs to the table.
size_t table_part(std::string_view glued, const HostNames& hosts) {
  constexpr size_t kLongestCell = 16;
  for (size_t length = 0; length < std::min(glued.size(), kLongestCell); ++length) {
    if (hosts.contains(glued.substr(length))) return length;
  }
  // The host is not listed, so go by the few things that a piece of a row can end in.
  if (glued.size() > 5 && glued[1] == 'e' && (glued[2] == '-' || glued[2] == '+')) return 5;
  for (const std::string_view cell :
       {"-1", "N/A", "0", "sum", "prod", "max", "min", "avg", "float", "half", "double"}) {
    if (glued.starts_with(cell)) return cell.size();
  }
  return std::min(glued.find_first_not_of("0123456789"), glued.size());
}

}  // namespace

Words words_of(std::string_view text) {
  Words words;
  for (size_t at = text.find_first_not_of(kBlanks); at != text.npos;) {
    const size_t end = text.find_first_of(kBlanks, at);
    words.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(kBlanks, end);
  }
  return words;
}

std::string without_markup(std::string_view line) {
  std::string plain;
  for (size_t i = 0; i < line.size();) {
    const size_t length = line[i] == '\x1b' || line[i] == '[' ? markup_length(line.substr(i)) : 0;
    if (length == 0) plain += line[i];
    if (length > 0 && line[i] == '[') plain += ' ';
    // A table copied from a web page has no-break spaces.
    if (plain.ends_with("\xc2\xa0")) plain.replace(plain.size() - 2, 2, " ");
    i += std::max<size_t>(length, 1);
  }
  return plain;
}

SplitLine split_off_message(std::string_view line, const HostNames& hosts) {
  const size_t level = std::min(line.find(" NCCL INFO"), line.find(" NCCL WARN"));
  if (level == line.npos) {
    const size_t banner =
        std::min({line.find("NCCL version "), line.find("RCCL version "), line.size()});
    return {line.substr(0, banner), line.substr(banner)};
  }
  // A message starts "host:pid:tid [device]", with "[date time]" before it if that is turned on.
  const size_t device = std::min(line.rfind(" [", level), level);
  const size_t word = device == 0 ? 0 : line.find_last_of(kBlanks, device - 1) + 1;
  size_t cut = word;
  if (line.substr(0, word).ends_with("] ") && line.rfind('[', word) != line.npos) {
    cut = line.rfind('[', word);
  } else if (!trim(line.substr(0, word)).empty()) {
    const std::string_view glued = line.substr(word, device - word);
    cut += table_part(glued.substr(0, glued.find(':')), hosts);
  }
  return {line.substr(0, cut), line.substr(cut)};
}

}  // namespace diag::logs
