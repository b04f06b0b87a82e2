#include "logs/line.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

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

// The length of a leading "1769860800.25", which could be taken for a cell of the table, or 0.
size_t epoch_length(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kSeconds = 10;
  if (text.find_first_not_of(kDigits) != kSeconds || text[kSeconds] != '.') return 0;
  return std::min(text.find_first_not_of(kDigits, kSeconds + 1), text.size());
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

std::string_view take_line(std::string_view& text) {
  size_t end = 0;
  while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
  const std::string_view line = text.substr(0, end);
  // A terminal's capture can end lines in CR CR LF.
  const size_t next = text.substr(end, 3).find_first_not_of('\r');
  if (next != text.npos && text[end + next] == '\n') end += next;
  text.remove_prefix(std::min(end + 1, text.size()));
  return line;
}

Words words_of(std::string_view text) {
  Words words;
  for (size_t at = text.find_first_not_of(kBlanks); at != text.npos;) {
    const size_t end = text.find_first_of(kBlanks, at);
    words.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(kBlanks, end);
  }
  return words;
}

std::string join_words(std::string_view text) {
  return fmt::format("{}", fmt::join(words_of(text), " "));
}

std::string_view text_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  return at == text.npos ? "" : trim(text.substr(at + key.size()));
}

std::string letters_of(std::string_view text) {
  std::string letters;
  for (const unsigned char c : text) {
    if (std::isalpha(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

std::string_view without_zero_fraction(std::string_view number) {
  const size_t point = number.find_last_not_of('0');
  return point != number.npos && number[point] == '.' ? number.substr(0, point) : number;
}

std::string short_name(std::string_view host) {
  return std::string(host.substr(0, host.find('.')));
}

std::optional<std::string> version_in(std::string_view text) {
  text = text.substr(0, text.find_first_not_of("0123456789."));
  if (text.empty()) return std::nullopt;
  const auto code = parse_number<int>(text);
  if (!code) return std::string(text);
  const int major_unit = *code < 10000 ? 1000 : 10000;  // it changed in 2.9
  return fmt::format("{}.{}.{}", *code / major_unit, *code % major_unit / 100, *code % 100);
}

std::string program_stem(std::string_view word) {
  word = word.substr(0, word.rfind("_perf"));
  return std::string(word.substr(word.find_last_not_of("abcdefghijklmnopqrstuvwxyz_") + 1));
}

std::string with_plain_characters(std::string_view line) {
  struct Range {
    std::string_view first, last, plain;
  };
  constexpr auto kRanges = std::to_array<Range>({{"\u00a0", "\u00a0", " "},
                                                 {"\u2000", "\u200a", " "},
                                                 {"\u200b", "\u200d", ""},
                                                 {"\u2010", "\u2013", "-"},
                                                 {"\u202f", "\u202f", " "},
                                                 {"\u205f", "\u205f", " "},
                                                 {"\u2212", "\u2212", "-"},
                                                 {"\u3000", "\u3000", " "},
                                                 {"\ufeff", "\ufeff", ""}});
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  std::string plain;
  while (true) {
    const size_t ascii = std::ranges::find_if_not(line, is_ascii) - line.begin();
    plain += line.substr(0, ascii);
    line.remove_prefix(ascii);
    if (line.empty()) return plain;
    const auto range = std::ranges::find_if(kRanges, [&](const Range& one) {
      const std::string_view character = line.substr(0, one.first.size());
      return one.first <= character && character <= one.last;
    });
    plain += range == kRanges.end() ? line.substr(0, 1) : range->plain;
    line.remove_prefix(range == kRanges.end() ? 1 : range->first.size());
  }
}

std::string without_markup(std::string_view line) {
  std::string text = with_plain_characters(line);
  size_t kept = 0;
  for (size_t i = 0; i < text.size();) {
    const char first = text[i];
    const size_t length =
        first == '\x1b' || first == '[' ? markup_length(std::string_view(text).substr(i)) : 0;
    if (length == 0 || first == '[') text[kept++] = length == 0 ? first : ' ';
    i += std::max<size_t>(length, 1);
  }
  text.resize(kept);
  text.erase(0, epoch_length(text));
  if (contains(text, "|") && std::ranges::count(text, '|') > 4)
    std::ranges::replace(text, '|', ' ');
  return text;
}

std::string without_rank_labels(std::string_view line) {
  std::string text(line);
  const std::string_view label = trim(line).substr(0, trim(line).find(']') + 1);
  if (!label.starts_with('[') || !parse_number<int>(label.substr(1, label.size() - 2))) return text;
  for (size_t at = 0; (at = text.find(label, at)) != text.npos;) {
    text.replace(at, label.size(), label.size(), ' ');
  }
  return text;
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
