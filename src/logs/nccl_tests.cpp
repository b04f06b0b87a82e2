#include "logs/nccl_tests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "collective/collective.hpp"
#include "logs/host_messages.hpp"

namespace diag::logs {
namespace {

std::string_view word_after(const Words& words, std::string_view key) {
  const auto found = std::ranges::find(words, key);
  return words.end() - found < 2 ? "" : found[1];
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

// "#  Rank  0 Group  0 Pid 812 on node7 device  0 [0000:1b:00] NVIDIA H100". Old versions have no
// group or pid, and a copy from a web page may have lost its "#".
std::optional<ListedRank> parse_listed_rank(std::string_view line, const Words& words) {
  const auto rank = parse_number<int>(word_after(words, "Rank"));
  if (!rank || word_after(words, "on").empty()) return std::nullopt;
  ListedRank listed{*rank, parse_number<int>(word_after(words, "Group")).value_or(0),
                    std::string(word_after(words, "on")),
                    parse_number<int>(word_after(words, "device"))};
  const std::string spaced = join_words(line);
  const std::string_view bus = text_after(text_after(spaced, " device "), "[");
  listed.bus = bus.substr(0, bus.find(']'));
  listed.model = text_after(bus, "]");
  const bool has_pid = !word_after(words, "Pid").empty();
  if (has_pid ? !listed.device && !contains(line, "#") : !listed.bus.starts_with("0x")) {
    return std::nullopt;
  }
  return listed;
}

// "minBytes 8 maxBytes 1024 step: 2(factor)"
std::optional<SizeRange> parse_sizes(const Words& words) {
  const std::string_view step = word_after(words, "step:");
  const auto min_bytes = parse_number<uint64_t>(word_after(words, "minBytes"));
  const auto max_bytes = parse_number<uint64_t>(word_after(words, "maxBytes"));
  const auto amount = parse_number<uint64_t>(step.substr(0, step.find('(')));
  if (!min_bytes || !max_bytes || !amount) return std::nullopt;
  return SizeRange{*min_bytes, *max_bytes, *amount, contains(step, "factor")};
}

// Where lines that lost their breaks begin: at each "#" and each row. Empty for a single line.
std::vector<size_t> lost_line_starts(const Words& words) {
  std::vector<size_t> starts;
  for (size_t i = 0, row = find_row(words); i < words.size(); ++i) {
    if (i == row || words[i] == "#") starts.push_back(i);
    if (i == row) row = find_row(words, row + 3);
  }
  if (starts.size() == 1) starts.clear();
  return starts;
}

bool is_launcher_error(std::string_view text) {
  return has_any(text,
                 {"exited on signal", "srun: error:", "slurmstepd: error:", "Segmentation fault",
                  "exited with non-zero status", "was unable to", "could not access or execute"});
}

// "srun: error: node7: task 1: Killed", or mpirun's "rank 1 with PID 0 on node node7 exited".
std::string_view host_in_launcher_error(std::string_view text) {
  const std::string_view task = text_after(text, "srun: error:");
  if (contains(task, ": task")) return task.substr(0, task.find(':'));
  const std::string_view node = text_after(text, " on node ");
  return contains(node, " exited") ? node.substr(0, node.find(' ')) : "";
}

class TestLogReader {
 public:
  void read_line(std::string_view raw) {
    ++line_;
    const std::string line = without_markup(raw);
    const auto [own, message] = split_off_message(line, hosts_);
    read_own(without_rank_labels(own));
    if (message.empty()) return;
    if (in_test()) messages_.read(message, log_.tests.back());
    // Another rank's message may itself be cut, with a line of the table after it.
    read_piece(message, words_of(message), false);
  }

  ParsedLog finish() {
    close_row();
    return std::move(log_);
  }

 private:
  bool in_test() const {
    return !log_.tests.empty() && !log_.tests.back().finished() && !launch_failed();
  }
  bool launch_failed() const { return !log_.tests.empty() && log_.tests.back().launch_failed; }

  LoggedTest& start_test() {
    close_row();
    messages_ = {};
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

  void read_own(std::string_view text) {
    const Words words = words_of(text);
    size_t from = 0;
    for (const size_t start : lost_line_starts(words)) {
      const size_t to = words[start].data() - text.data();
      read_piece(text.substr(from, to - from), words_of(text.substr(from, to - from)), true);
      from = to;
    }
    read_piece(text.substr(from), from == 0 ? words : words_of(text.substr(from)), true);
  }

  void read_piece(std::string_view text, const Words& words, bool own) {
    if (words.empty() || read_heading(text, words) || read_outcome(text, words)) return;
    const auto columns = in_test() ? log_.tests.back().columns : std::nullopt;
    if (auto row = parse_row(words, columns); row && (in_test() || !row->readings.empty())) {
      close_row();
      open_test();
      row_ = std::move(row);
      row_->line = line_;
      row_text_ = text;
    } else if (own && !(row_ && (continue_row(*row_, words, columns) || unwrap(text, columns)))) {
      read_other(text, words);
    }
  }

  // A terminal or a mail program may have broken the open row's line, more than once.
  bool unwrap(std::string_view rest, const std::optional<Columns>& columns) {
    constexpr size_t kLongestRow = 400;
    if (row_->readings.size() == 2 || row_text_.size() > kLongestRow ||
        rest.find_first_not_of("0123456789.+-eN/A \t") != rest.npos) {
      return false;
    }
    if (auto whole = parse_wrapped_row(row_text_, rest, columns)) {
      whole->line = row_->line;
      row_ = std::move(whole);
    } else {
      row_text_.append(" ").append(rest);
      row_->damaged = true;  // unless a later line completes it
    }
    return true;
  }

  bool read_heading(std::string_view text, const Words& words) {
    if (has_any(text, {"ccl-tests version ", "nccl-diag version "}) &&
        has_any(text, {"# ", "library="})) {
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
      test.sizes = parse_sizes(words);
    } else if (contains(text, "Reducing maxBytes to") && in_test() && log_.tests.back().sizes) {
      log_.tests.back().sizes->max_bytes =
          parse_number<uint64_t>(word_after(words, "to")).value_or(0);
    } else if (auto listed = parse_listed_rank(text, words)) {
      hosts_.insert(short_name(listed->host));
      open_test().list_ends_in_dots = false;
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
      read_error(text);
    } else {
      return false;
    }
    return true;
  }

  // "node7: Test NCCL failure ...", and then a trace of " .. node7 pid 812: Test failure ...".
  void read_error(std::string_view text) {
    LoggedTest& test = open_test();
    std::string_view before = text.substr(0, text.find(": Test "));
    const bool in_trace = contains(before, " pid ");
    before = before.substr(0, before.rfind(" pid "));
    const size_t start = before.find_last_of(" \t:") + 1;
    const std::string_view error = trim(text.substr(in_trace ? 0 : start, kMostQuoted));
    if (test.error.empty()) test.error = error;
    HostLog& host = test.hosts[short_name(before.substr(start))];
    if (host.error.empty()) host.error = error;
  }

  void read_other(std::string_view text, const Words& words) {
    bool names_program = false;
    for (const std::string_view word : words) {
      if (contains(word, "_perf") && word_after(words, "concluded:").empty()) {
        names_program = true;
        mentioned_.insert(program_stem(word));
      }
    }
    read_launcher(text, names_program);
    if (!in_test()) return;
    LoggedTest& test = log_.tests.back();
    if (words.size() <= 3 && !test.columns && has_any(text, {"...", "\u2026"})) {
      test.list_ends_in_dots = !test.ranks.empty();
    }
    const auto is_decimal = [](auto word) {
      return contains(word, ".") && parse_number<double>(word);
    };
    if ((test.columns || row_) && std::ranges::count_if(words, is_decimal) >= 2) {
      log_.unread_lines.push_back(line_);
    }
  }

  // A job runs other programs too, so outside a test an error counts only once a test was named.
  void read_launcher(std::string_view text, bool names_program) {
    const bool cannot_run =
        names_program &&
        has_any(text, {"error while loading shared libraries", "not found", "No such file",
                       "Permission denied", "symbol lookup error"});
    if (!cannot_run && !is_launcher_error(text)) return;
    const bool of_open_test =
        in_test() && !(cannot_run && (row_ || !log_.tests.back().rows.empty()));
    if (!of_open_test && !launch_failed()) {
      const auto is_test = [](const std::string& stem) { return !!find_name<Collective>(stem); };
      if (std::ranges::none_of(mentioned_, is_test)) return;
      start_test().launch_failed = true;
    }
    LoggedTest& test = log_.tests.back();
    if (test.launch_failed) mentioned_.clear();
    if (test.launcher_error.empty()) test.launcher_error = join_words(text).substr(0, kMostQuoted);
    // Once a rank has failed, the launcher ends the others and names their hosts too.
    const std::string_view host = host_in_launcher_error(text);
    const auto has_error = [](const auto& one) { return !one.second.error.empty(); };
    if (!host.empty() &&
        (contains(text, "exit code 127") || std::ranges::none_of(test.hosts, has_error))) {
      std::string& error = test.hosts[short_name(host)].error;
      if (error.empty()) error = test.launcher_error;
    }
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
  HostMessages messages_;
  std::optional<Row> row_;  // the last one, which a later line may continue
  std::string row_text_;
};

}  // namespace

ParsedLog parse_log(std::string_view text) {
  TestLogReader reader;
  while (!text.empty()) reader.read_line(take_line(text));
  return reader.finish();
}

}  // namespace diag::logs
