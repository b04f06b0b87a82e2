#include "import/import.hpp"

#include <cmath>

#include "base/text.hpp"
#include "import/infer.hpp"
#include "import/logged_ranks.hpp"
#include "import/outcome.hpp"
#include "locate/offline.hpp"
#include "logs/readers.hpp"
#include "report/shape.hpp"

namespace diag::import {
namespace {

// Every measurement lists its ranks, so a report can be far larger than its logs.
constexpr size_t kMostListedRanks = 100'000'000;

// Two decimals say little of a small bandwidth, and nothing of "0.00". The time has more digits.
void sharpen(Measurement& m, std::optional<double> bus_factor) {
  constexpr double kCoarse = 0.1;
  constexpr double kRounding = 0.0051;
  if (m.time_us <= 0) return;
  const double algbw = static_cast<double>(m.bytes) / 1e3 / m.time_us;
  const auto replace = [&](double& printed, double exact) {
    if (printed < kCoarse && std::abs(exact - printed) <= kRounding) printed = exact;
  };
  replace(m.algbw, algbw);
  if (bus_factor) replace(m.busbw, algbw * *bus_factor);
}

std::string why_no_test(std::string_view text) {
  if (trim(text).empty()) return "it is empty";
  if (text.starts_with("\x1f\x8b") || text.starts_with("PK\x03")) {
    return "it is compressed: unpack it first";
  }
  return "it holds no output of nccl-tests";
}

}  // namespace

struct Importer::State {
  Report report = start_report("import");
  LoggedRanks logged_ranks;
  std::vector<locate::FailedRun> failed_pairs;
  std::vector<std::pair<locate::FailedRun, Finding>> silent_pairs;  // their logs just stop
  std::set<std::vector<std::string>> pairs;
  std::vector<Gap> unread;
  size_t tests = 0;
  size_t listed_ranks = 0;
  bool all_finished = true;

  void add_test(const std::string& name, const logs::LoggedTest& test);
  void add_rows(const std::string& name, const PlacedTest& placed, const std::vector<int>& ranks);
  void add_outcome(const PlacedTest& placed);
};

void Importer::State::add_test(const std::string& name, const logs::LoggedTest& test) {
  ++tests;
  const std::vector<int> listed = logged_ranks.add(test, report);
  std::vector<int> ranks;  // of one communicator
  std::set<std::string> nodes;
  bool rccl = test.rccl;
  for (size_t i = 0; i < listed.size(); ++i) {
    if (test.copies == 1 && test.ranks[i].group == test.ranks[0].group) ranks.push_back(listed[i]);
    nodes.insert(test.ranks[i].host);
    rccl |= contains(test.ranks[i].model, "AMD");
  }
  const PlacedTest placed{
      test, collective_of(test, test.copies > 1 ? listed.size() / test.copies : ranks.size(), name),
      std::vector(nodes.begin(), nodes.end()), fmt::format("{}:{}", name, test.line)};
  if (test.copies == 1 && ranks.size() < listed.size()) {
    report.coverage.not_tested.push_back(
        {"each group of " + placed.source, "the log gives their mean, here under the first group"});
  } else if (ranks.empty() && !test.rows.empty()) {
    report.coverage.not_tested.push_back(
        {placed.source, "the log does not say which ranks its table is of"});
  }
  if (test.cpu || rccl || !listed.empty()) {
    report.run.backend = test.cpu ? BackendKind::kCpu
                         : rccl   ? BackendKind::kRccl
                                  : BackendKind::kNccl;
  }
  auto& libraries = report.run.libraries;
  if (const auto& version = test.library_version;
      version && std::ranges::count(libraries, *version, &LibraryInfo::version) == 0) {
    libraries.push_back({*version});
  }
  add_rows(name, placed, ranks);
  add_outcome(placed);
}

void Importer::State::add_rows(const std::string& name, const PlacedTest& placed,
                               const std::vector<int>& ranks) {
  listed_ranks += 2 * placed.test.rows.size() * ranks.size();
  if (listed_ranks > kMostListedRanks) {
    throw InputError(fmt::format("{}: measurements times ranks is past the limit of {}", name,
                                 kMostListedRanks));
  }
  const auto bus_factor = bus_factor_of(placed.test, placed.collective, ranks.size());
  for (const logs::Row& row : placed.test.rows) {
    for (const logs::RowReading& reading : row.readings) {
      report.measurements.push_back({.step = Step::kImport,
                                     .collective = placed.collective,
                                     .bytes = row.bytes,
                                     .count = row.count,
                                     .type = row.type,
                                     .op = row.op,
                                     .root = row.root,
                                     .in_place = &reading != row.readings.data(),
                                     .ranks = ranks,
                                     .time_us = reading.time_us,
                                     .algbw = reading.algbw,
                                     .busbw = reading.busbw,
                                     .wrong = reading.wrong,
                                     .iterations = placed.test.iterations,
                                     .source = fmt::format("{}:{}", name, row.line)});
      sharpen(report.measurements.back(), bus_factor);
    }
  }
}

void Importer::State::add_outcome(const PlacedTest& placed) {
  std::ranges::move(result_findings(placed), std::back_inserter(report.findings));
  const bool is_pair = placed.nodes.size() == 2 && placed.test.copies == 1;
  if (is_pair) pairs.insert(placed.nodes);
  const locate::FailedRun run{placed.nodes, placed.collective, error_of(placed.test),
                              placed.source};
  if (placed.test.finished() && run.error.empty()) {
    if (placed.test.rows.empty()) unread.push_back({placed.source, "the test has no rows"});
    return;
  }
  all_finished = false;
  if (!is_pair) {
    report.findings.push_back(stopped_finding(placed));
  } else if (run.error.empty()) {
    silent_pairs.emplace_back(run, stopped_finding(placed));
  } else {
    failed_pairs.push_back(run);
  }
}

Importer::Importer() : state_(std::make_unique<State>()) {}
Importer::~Importer() = default;

void Importer::add_log(const std::string& name, std::string_view text) {
  // An earlier import may have left its report, which quotes errors, among the logs.
  if (text.starts_with("{\"schema_version\"")) {
    state_->report.coverage.not_tested.push_back({name, "it is a report, not a log"});
    return;
  }
  const logs::ParsedLog log = logs::read_log(text);
  if (log.tests.empty()) state_->unread.push_back({name, why_no_test(text)});
  for (const logs::LoggedTest& test : log.tests) state_->add_test(name, test);
  for (const size_t line : log.unread_lines) {
    state_->unread.push_back({fmt::format("{}:{}", name, line), "the row is damaged"});
  }
}

Report Importer::finish() {
  State& state = *state_;
  Report& report = state.report;
  auto& gaps = report.coverage.not_tested;
  gaps.insert(gaps.end(), state.unread.begin(), state.unread.end());
  if (state.tests == 0) {
    throw InputError(gaps.size() == 1
                         ? fmt::format("cannot import {}: {}", gaps[0].what, gaps[0].reason)
                         : "found no output of nccl-tests in " + count_of(gaps.size(), "file"));
  }
  // Among the logs of many pairs, one that stops is a hang. Alone, it may only be cut short.
  for (const auto& [run, finding] : state.silent_pairs) {
    if (state.pairs.size() > 1) state.failed_pairs.push_back(run);
    if (state.pairs.size() == 1) report.findings.push_back(finding);
  }
  std::ranges::move(locate::diagnose_offline(report, state.failed_pairs),
                    std::back_inserter(report.findings));
  if (!state.unread.empty()) {
    Finding finding = make_finding(
        "log_unread",
        {.summary = "Could not read " + count_of(state.unread.size(), "part") + " of the input"});
    for (const Gap& gap : state.unread) finding.evidence["sources"].push_back(gap.what);
    report.findings.push_back(finding);
  }
  if (const uint64_t nodes = report.nodes.size(); state.pairs.size() > 1) {
    report.coverage.paths = TestedCount{state.pairs.size(), nodes * (nodes - 1) / 2};
  }
  report.coverage.steps = {Step::kImport};
  report.run.finished = state.all_finished && !report.measurements.empty();
  return std::move(report);
}

}  // namespace diag::import
