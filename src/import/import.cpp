#include "import/import.hpp"

#include <cmath>

#include "base/text.hpp"
#include "collective/collective.hpp"
#include "import/failures.hpp"
#include "import/infer.hpp"
#include "import/logged_ranks.hpp"
#include "import/outcome.hpp"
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

// rccl-tests' files give only the size.
uint64_t count_of_row(const logs::Row& row, const std::string& collective, size_t ranks) {
  const auto known = find_name<Collective>(collective);
  const auto type = find_name<DataType>(row.type);
  if (row.count > 0 || !known || !type || ranks == 0) return row.count;
  return layout_of(*known, *type, row.bytes, 0, static_cast<int>(ranks)).count;
}

std::string why_no_test(std::string_view text, const logs::ParsedLog& log) {
  if (!log.unread_lines.empty()) {
    return fmt::format("none of its rows can be read, from line {} on", log.unread_lines[0]);
  }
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
  Failures failures;
  Sightings sightings;
  Sightings cliffs;
  std::set<std::vector<std::string>> pairs;
  std::vector<Gap> unread;
  size_t tests = 0;
  size_t listed_ranks = 0;
  bool all_finished = true;

  std::vector<int> ranks_of(PlacedTest& placed);
  void add_test(const std::string& name, const logs::LoggedTest& test);
  void add_rows(const std::string& name, const PlacedTest& placed, const std::vector<int>& ranks);
  void add_outcome(const PlacedTest& placed);
};

// Those of one communicator. Also tells `placed` what the list says.
std::vector<int> Importer::State::ranks_of(PlacedTest& placed) {
  const logs::LoggedTest& test = placed.test;
  const std::vector<int> listed = logged_ranks.add(test, report);
  std::vector<int> ranks;
  std::set<std::string> nodes;
  for (size_t i = 0; i < listed.size(); ++i) {
    if (test.copies == 1 && test.ranks[i].group == test.ranks[0].group) ranks.push_back(listed[i]);
    nodes.insert(test.ranks[i].host);
  }
  placed.nodes.assign(nodes.begin(), nodes.end());
  placed.is_pair = nodes.size() == 2 && test.copies == 1;
  auto& gaps = report.coverage.not_tested;
  if (test.copies == 1 && ranks.size() < listed.size()) {
    gaps.push_back(
        {"each group of " + placed.source, "the log gives their mean, here under the first group"});
  } else if (const size_t count = rank_count_of(test); test.copies == 1 && count != listed.size()) {
    ranks = logged_ranks.fill_up(test, listed, count, report);
    placed.is_pair = false;
    gaps.push_back({"where the ranks of " + placed.source + " ran",
                    listed.empty()
                        ? "the file names no hosts"
                        : fmt::format("the list is partial: it has {} of {} ranks", listed.size(),
                                      count > 0 ? std::to_string(count) : "the")});
  } else if (ranks.empty() && !test.rows.empty()) {
    gaps.push_back({placed.source, "the log does not say which ranks its table is of"});
  }
  placed.ranks = test.copies > 1 ? listed.size() / test.copies : ranks.size();
  return ranks;
}

void Importer::State::add_test(const std::string& name, const logs::LoggedTest& test) {
  ++tests;
  PlacedTest placed{.test = test, .source = fmt::format("{}:{}", name, test.line)};
  const std::vector<int> ranks = ranks_of(placed);
  placed.collective = collective_of(test, placed.ranks, name);
  const bool rccl = test.rccl || std::ranges::any_of(test.ranks, [](const logs::ListedRank& rank) {
                      return contains(rank.model, "AMD");
                    });
  if (test.cpu || rccl || !test.ranks.empty()) {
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
                                     .count = count_of_row(row, placed.collective, ranks.size()),
                                     .type = row.type,
                                     .op = row.op,
                                     .root = row.root,
                                     .in_place = reading.in_place,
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
  const logs::LoggedTest& test = placed.test;
  auto& gaps = report.coverage.not_tested;
  for (Finding& finding : result_findings(placed)) sightings.add(placed, std::move(finding));
  if (auto cliff = cliff_finding(placed)) cliffs.add(placed, std::move(*cliff));
  if (placed.is_pair) pairs.insert(placed.nodes);
  if (test.copies > 1) {
    gaps.push_back({.what = "the links between the processes of " + placed.source,
                    .reason = "each ran a test of its own",
                    .nodes = known_nodes(placed.nodes),
                    .verdict = Verdict::kIncomplete});
  }
  const bool no_error = error_of(test).empty();
  const bool lacks_only_footer =
      !test.finished() && no_error && test.copies == 1 && has_every_size(test);
  if (lacks_only_footer) {
    gaps.push_back({"the closing lines of " + placed.source,
                    "they are missing, though every size has its row"});
  }
  const bool ended_well = lacks_only_footer || (test.finished() && no_error);
  if (ended_well && test.rows.empty()) {
    unread.push_back({placed.source, "the test has no rows", known_nodes(placed.nodes)});
  }
  all_finished &= ended_well;
  for (const std::string& node : failures.add(placed, ended_well)) {
    logged_ranks.add_node(node, report);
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
  if (log.tests.empty()) return state_->unread.push_back({name, why_no_test(text, log)});
  for (const logs::LoggedTest& test : log.tests) state_->add_test(name, test);
  for (const size_t line : log.unread_lines) {
    state_->unread.push_back({fmt::format("{}:{}", name, line), "the row is damaged"});
  }
}

Report Importer::finish() {
  State& state = *state_;
  Report& report = state.report;
  auto& gaps = report.coverage.not_tested;
  for (Gap& gap : state.unread) gap.verdict = Verdict::kIncomplete;
  gaps.insert(gaps.end(), state.unread.begin(), state.unread.end());
  if (state.tests == 0) {
    throw InputError(gaps.size() == 1
                         ? fmt::format("cannot import {}: {}", gaps[0].what, gaps[0].reason)
                         : "found no output of nccl-tests in " + count_of(gaps.size(), "file"));
  }
  const locate::OfflineDiagnosis diagnosis = state.failures.diagnose(report, state.pairs.size());
  gaps.insert(gaps.end(), diagnosis.gaps.begin(), diagnosis.gaps.end());
  state.cliffs.drop_explained(diagnosis.findings);
  for (const auto& some :
       {state.sightings.findings(), diagnosis.findings, state.cliffs.findings()}) {
    report.findings.insert(report.findings.end(), some.begin(), some.end());
  }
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
