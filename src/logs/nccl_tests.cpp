#include "logs/nccl_tests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace diag::logs {
namespace {

constexpr size_t kMostQuoted = 300;

std::string_view word_after(const Words& words, std::string_view key) {
  const auto found = std::ranges::find(words, key);
  return words.end() - found < 2 ? "" : found[1];
}

std::string_view text_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  return at == text.npos ? "" : trim(text.substr(at + key.size()));
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

// "#  Rank  0 Group  0 Pid 812 on node7 device  0 [0000:1b:00] NVIDIA H100"
std::optional<ListedRank> parse_listed_rank(std::string_view line, const Words& words) {
  const auto rank = parse_number<int>(word_after(words, "Rank"));
  const std::string_view host = word_after(words, "on");
  if (!rank || host.empty() || word_after(words, "Pid").empty()) return std::nullopt;
  ListedRank listed{*rank, parse_number<int>(word_after(words, "Group")).value_or(0),
                    std::string(host), parse_number<int>(word_after(words, "device"))};
  const std::string_view bus = text_after(text_after(line, " device "), "[");
  listed.bus = bus.substr(0, bus.find(']'));
  listed.model = text_after(bus, "]");
  return listed;
}

// The version that the text starts with: "2.28.9+cuda12.8", or NCCL's code for it, 22809.
std::optional<std::string> version_in(std::string_view text) {
  text = text.substr(0, text.find_first_not_of("0123456789."));
  if (text.empty()) return std::nullopt;
  const auto code = parse_number<int>(text);
  if (!code) return std::string(text);
  const int major_unit = *code < 10000 ? 1000 : 10000;  // it changed in 2.9
  return fmt::format("{}.{}.{}", *code / major_unit, *code % major_unit / 100, *code % 100);
}

// "all_reduce" from "/opt/all_reduce_perf_mpi".
std::string program_stem(std::string_view word) {
  word = word.substr(0, word.rfind("_perf"));
  return std::string(word.substr(word.find_last_not_of("abcdefghijklmnopqrstuvwxyz_") + 1));
}

class TestLogReader {
 public:
  void read_line(std::string_view raw) {
    ++line_;
    const std::string line = without_markup(raw);
    const auto [own, message] = split_off_message(line, hosts_);
    read_piece(own, true);
    if (message.empty()) return;
    read_message(message);
    // Another rank's message may itself be cut, with a line of the table after it.
    read_piece(message, false);
  }

  ParsedLog finish() {
    close_row();
    return std::move(log_);
  }

 private:
  bool in_test() const { return !log_.tests.empty() && !log_.tests.back().finished(); }

  LoggedTest& start_test() {
    close_row();
    return log_.tests.emplace_back(
        LoggedTest{.line = line_, .mentioned = std::exchange(mentioned_, {})});
  }

  LoggedTest& open_test() { return in_test() ? log_.tests.back() : start_test(); }

  // The opening lines come in a fixed order, so one that comes late opens the next test.
  LoggedTest& test_at_heading(bool names_test) {
    LoggedTest& test = open_test();
    const bool late = test.has_options || test.columns || !test.ranks.empty() || row_ ||
                      !test.rows.empty() || !test.error.empty() ||
                      (names_test && !test.name.empty());
    return late ? start_test() : test;
  }

  void read_piece(std::string_view text, bool own) {
    const Words words = words_of(text);
    if (words.empty() || read_heading(text, words) || read_outcome(text, words)) return;
    const auto columns = in_test() ? log_.tests.back().columns : std::nullopt;
    if (auto row = parse_row(words, columns); row && (in_test() || !row->readings.empty())) {
      close_row();
      open_test();
      row_ = std::move(row);
      row_->line = line_;
    } else if (own && !(row_ && continue_row(*row_, words, columns))) {
      read_other(words);
    }
  }

  bool read_heading(std::string_view text, const Words& words) {
    if (has_any(text, {"# nccl-tests version ", "# rccl-tests version ", "# nccl-diag version "})) {
      LoggedTest& test = test_at_heading(true);
      test.library_version = version_in(text_after(text, "library="));
      test.rccl = contains(text, "rccl");
      test.cpu = contains(text, "backend=cpu");
    } else if (contains(text, "Collective test starting:")) {
      test_at_heading(true).name = program_stem(word_after(words, "starting:"));
    } else if (contains(text, "nThread") && contains(text, "minBytes")) {
      LoggedTest& test = test_at_heading(false);
      test.has_options = true;
      const Words rest = words_of(text_after(text, "warmup iters:"));
      test.iterations = parse_number<int>(word_after(rest, "iters:"));
      if (test.iterations < 1) test.iterations.reset();
    } else if (auto listed = contains(text, "#") ? parse_listed_rank(text, words) : std::nullopt) {
      hosts_.insert(listed->host.substr(0, listed->host.find('.')));
      if (open_test().cpu) listed->bus = listed->model = "";  // placeholders, as there is no GPU
      open_test().ranks.push_back(std::move(*listed));
    } else if (const auto columns = parse_columns(words)) {
      start_table(*columns);
    } else {
      return false;
    }
    return true;
  }

  // Built without MPI, each process of a job is a run of its own. They all open, and then each
  // prints a table. So a second table belongs to an earlier test that never got to one.
  void start_table(const Columns& columns) {
    close_row();
    auto& tests = log_.tests;
    if (in_test() && tests.back().columns) {
      const LoggedTest* earlier = tests.size() > 1 ? &tests[tests.size() - 2] : nullptr;
      if (earlier && earlier->has_options && !earlier->columns && earlier->rows.empty() &&
          earlier->error.empty() && !earlier->finished()) {
        LoggedTest& test = tests.back();
        ++test.copies;
        test.line = earlier->line;
        test.ranks.insert(test.ranks.end(), earlier->ranks.begin(), earlier->ranks.end());
        test.mentioned.insert(earlier->mentioned.begin(), earlier->mentioned.end());
        tests.erase(tests.end() - 2);
      } else {
        start_test();
      }
    }
    open_test().columns = columns;
  }

  bool read_outcome(std::string_view text, const Words& words) {
    const bool failed = std::ranges::count(words, "FAILED") > 0;
    if (contains(text, "Out of bounds values")) {
      close_row();
      LoggedTest& test = open_test();
      test.out_of_bounds |= failed;
      ++test.footers;
    } else if (contains(text, "Avg bus bandwidth") && !log_.tests.empty()) {
      close_row();
      LoggedTest& test = log_.tests.back();
      test.footers = std::max<size_t>(test.footers, 1);
      if (failed) test.below_minimum = word_after(words, ":");
    } else if (has_any(text, {": Test NCCL failure", ": Test CUDA failure", ": Test HIP failure",
                              ": Test timeout", ": Test failure"})) {
      // The lines of a trace, and other ranks' errors, follow the first and add nothing.
      LoggedTest& test = open_test();
      const size_t host = text.find_last_of(" \t", text.find(": Test ")) + 1;
      if (test.error.empty()) {
        test.error = trim(text.substr(contains(text, " pid ") ? 0 : host, kMostQuoted));
      }
    } else {
      return false;
    }
    return true;
  }

  void read_other(const Words& words) {
    for (const std::string_view word : words) {
      if (contains(word, "_perf") && word_after(words, "concluded:").empty()) {
        mentioned_.insert(program_stem(word));
      }
    }
    if (!in_test()) return;
    LoggedTest& test = log_.tests.back();
    const std::string text = fmt::format("{}", fmt::join(words, " "));
    if (test.launcher_error.empty() &&
        has_any(text, {"exited on signal", "srun: error:", "slurmstepd: error:",
                       "Segmentation fault", "exited with non-zero status"})) {
      test.launcher_error = text.substr(0, kMostQuoted);
    }
    const auto is_decimal = [](auto word) {
      return contains(word, ".") && parse_number<double>(word);
    };
    if ((test.columns || row_) && std::ranges::count_if(words, is_decimal) >= 2) {
      log_.unread_lines.push_back(line_);
    }
  }

  void read_message(std::string_view message) {
    if (!in_test()) return;
    LoggedTest& test = log_.tests.back();
    test.rccl |= contains(message, "RCCL version");
    const std::string_view version = text_after(message, "CCL version ");
    if (!test.library_version) {
      test.library_version = version_in(trim(version.substr(version.starts_with(':') ? 1 : 0)));
    }
    const Words network = words_of(text_after(message, "NCCL INFO Using network "));
    if (!network.empty()) test.network = fmt::format("{}", fmt::join(network, " "));
  }

  void close_row() {
    if (!row_) return;
    auto& rows = log_.tests.back().rows;
    const bool short_of_others = !rows.empty() && row_->readings.size() < rows[0].readings.size();
    if (row_->damaged || row_->readings.empty() || short_of_others) {
      log_.unread_lines.push_back(row_->line);
    }
    if (!row_->readings.empty()) rows.push_back(std::move(*row_));
    row_.reset();
  }

  ParsedLog log_;
  size_t line_ = 0;
  HostNames hosts_;
  std::set<std::string> mentioned_;
  std::optional<Row> row_;  // the last one, which a later line may continue
};

}  // namespace

ParsedLog parse_log(std::string_view text) {
  TestLogReader reader;
  while (!text.empty()) {
    size_t end = 0;
    while (end < text.size() && text[end] != '\n' && text[end] != '\r') ++end;
    reader.read_line(text.substr(0, end));
    // A terminal's capture can end lines in CR CR LF.
    const size_t next = text.substr(end, 3).find_first_not_of('\r');
    if (next != text.npos && text[end + next] == '\n') end += next;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return reader.finish();
}

}  // namespace diag::logs
