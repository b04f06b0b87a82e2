// rccl-tests writes one flat record for each reading, with the same fields in JSON and in CSV.
#include <algorithm>

#include "base/text.hpp"
#include "collective/collective.hpp"
#include "logs/json_objects.hpp"
#include "logs/results_files.hpp"

namespace diag::logs {
namespace {

// By letters_of(name), since versions differ in case and in "#wrong".
using Record = std::map<std::string, std::string>;

// Empty if it is no name.
std::string collective_named(std::string_view name) {
  std::string letters = letters_of(name);
  if (letters.size() + std::ranges::count(name, '_') != name.size()) return "";
  for (const Collective collective : all_values<Collective>()) {
    if (letters_of(name_of(collective)) == letters) return name_of(collective);
  }
  return letters;
}

// `ranks` counts processes. A build without MPI gives `gpus`.
std::optional<size_t> ranks_in(Record& record) {
  if (record.contains("gpus")) return parse_number<uint32_t>(record["gpus"]);
  const auto processes = parse_number<uint32_t>(record["ranks"]);
  const auto gpus = parse_number<uint32_t>(record["gpusperrank"]);
  return processes && gpus ? std::optional(size_t{*processes} * *gpus) : std::nullopt;
}

void add_record(Record record, size_t line, ParsedLog& log) {
  const std::string name =
      collective_named(record[record.contains("name") ? "name" : "collective"]);
  const auto ranks = ranks_in(record);
  const auto bytes = parse_number<uint64_t>(record["size"]);
  const bool in_place = record["inplace"] == "1";
  Row row{.line = line, .bytes = bytes.value_or(0), .type = record["type"]};
  if (!record["redop"].empty()) row.op = record["redop"];
  add_reading(row, {record["time"], record["algbw"], record["busbw"], record["wrong"]},
              {.counts_wrong = true}, in_place);
  if (name.empty() || ranks < 1U || !bytes || row.type.empty() || row.damaged ||
      (!in_place && record["inplace"] != "0")) {
    return log.unread_lines.push_back(line);
  }
  auto& tests = log.tests;
  if (tests.empty() || tests.back().name != name || tests.back().stated_ranks != ranks) {
    // These files have no footer to wait for.
    tests.push_back(
        {.line = line, .name = name, .rccl = true, .stated_ranks = *ranks, .footers = 1});
  }
  tests.back().rows.push_back(std::move(row));
}

// A spreadsheet may have saved it with another separator.
char separator_of(std::string_view header) {
  constexpr std::string_view kSeparators = ",;\t|";
  return *std::ranges::max_element(
      kSeparators, {}, [&](char one) { return std::count(header.begin(), header.end(), one); });
}

std::vector<std::string> cells_of(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  for (std::string& cell : cells) cell = std::string(trim(cell));
  return cells;
}

bool is_csv_header(std::string_view line) {
  const std::string letters = letters_of(line);
  // A table's two header lines say "in-place" and "busbw", but neither says both. A report does.
  return !contains(line, "{") && contains(letters, "collective") && contains(letters, "inplace") &&
         contains(letters, "busbw") && std::ranges::count(line, separator_of(line)) > 4;
}

}  // namespace

bool looks_like_rccl_json(std::string_view text) {
  return starts_with_object(text) && contains(text, "\"busBw\"") && contains(text, "\"inPlace\"");
}

ParsedLog parse_rccl_json(std::string_view text) {
  ParsedLog log;
  for_each_object(text, [&](std::string_view object, size_t line) {
    const Json json = Json::parse(object, nullptr, /*allow_exceptions=*/false);
    if (!json.is_object()) return log.unread_lines.push_back(line);
    Record record;
    for (const auto& [key, value] : json.items()) record[letters_of(key)] = text_of(value);
    add_record(std::move(record), line, log);
  });
  const bool cut_short = trim(text).starts_with('[') && !trim(text).ends_with(']');
  if (cut_short && !log.tests.empty()) log.tests.back().footers = 0;
  return log;
}

bool looks_like_rccl_csv(std::string_view text) {
  constexpr size_t kMostBeforeHeader = 1024;  // bytes of titles
  text = text.substr(0, kMostBeforeHeader);
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.find_first_of(",;\t|") != line.npos && is_csv_header(line)) return true;
  }
  return false;
}

ParsedLog parse_rccl_csv(std::string_view text) {
  ParsedLog log;
  std::vector<std::string> names;
  char separator = ',';
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string line = with_plain_characters(take_line(text));
    if (is_csv_header(line)) {
      separator = separator_of(line);
      names = cells_of(line, separator);
      for (std::string& name : names) name = letters_of(name);
      continue;
    }
    // Titles, notes and empty rows hold no reading.
    if (names.empty() || line.find_first_of("0123456789") == line.npos) continue;
    std::vector<std::string> cells = cells_of(line, separator);
    while (cells.size() > names.size() && cells.back().empty()) cells.pop_back();
    Record record;
    for (size_t i = 0; i < cells.size() && cells.size() <= names.size(); ++i) {
      if (separator == ';') std::ranges::replace(cells[i], ',', '.');  // decimal commas
      record[names[i]] = without_zero_fraction(cells[i]);
    }
    add_record(std::move(record), number, log);
  }
  return log;
}

}  // namespace diag::logs
