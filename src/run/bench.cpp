#include "base/stats.hpp"
#include "base/text.hpp"
#include "run/bench_table.hpp"
#include "run/libraries.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

double average_us(const std::vector<double>& times_us, Average how) {
  if (how == Average::kRankZero) return times_us.front();
  return how == Average::kMean ? mean(times_us) : quantile(times_us, how == Average::kMin ? 0 : 1);
}

// One table: every type, operation, root and size, with one library.
class BenchPass {
 public:
  BenchPass(Job& job, std::optional<int> library, int repeat)
      : job_(job), bench_(*job.options.bench), library_(library), repeat_(repeat) {}

  bool run() {
    start();
    if (library_) {
      connect_with_library(job_, teams_, *library_);
    } else {
      connect(job_, pointers_to(teams_));
    }
    const auto smallest =
        std::ranges::min(teams_, {}, [](const Team& one) { return one.ranks.size(); });
    const int ranks = static_cast<int>(smallest.ranks.size());
    const bool each_root = has_root(bench_.collective) && !bench_.root;
    if (!reduces(bench_.collective)) bench_.ops = {RedOp::kSum};
    for (const DataType type : bench_.types) {
      for (const RedOp op : bench_.ops) {
        for (int root = 0; root < (each_root ? ranks : 1) && ok(); ++root) {
          sweep({bench_.collective, type, op, bench_.root.value_or(root) % ranks});
        }
      }
    }
    disconnect(job_, pointers_to(teams_));
    ok() ? conclude() : report_failure();
    return ok();
  }

 private:
  bool ok() const { return std::ranges::all_of(teams_, &Team::ok); }

  void start() {
    std::vector<uint64_t> colours;
    std::map<uint64_t, std::vector<int>> groups;
    for (const Rank& rank : job_.report.ranks) {
      colours.push_back(split_colour(rank.rank));
      groups[colours.back()].push_back(rank.rank);
    }
    for (const auto& [colour, ranks] : groups) {
      teams_.push_back(make_team(job_, ranks));
      if (has_root(bench_.collective) && bench_.root >= static_cast<int>(ranks.size())) {
        throw InputError(
            fmt::format("the root (-r {}) is not among {} ranks", *bench_.root, ranks.size()));
      }
    }
    const uint64_t limit_bytes = job_.buffer_limit_bytes();
    if (bench_.min_bytes > limit_bytes) {
      throw InputError(fmt::format("the smallest size, {}, does not fit: memory allows {}",
                                   format_bytes(bench_.min_bytes), format_bytes(limit_bytes)));
    }
    job_.delivery.print(table_preamble(job_.report, bench_, colours));
    if (bench_.max_bytes > limit_bytes) {
      job_.delivery.print(
          fmt::format("#\n# Reducing maxBytes to {} due to memory limitation\n", limit_bytes));
      job_.skip("sizes above " + format_bytes(limit_bytes), "they do not fit in memory");
      bench_.max_bytes = limit_bytes;
    }
    job_.delivery.print(table_heading());
  }

  void sweep(MeasureSpec spec) {
    spec.buffer_bytes = bench_.max_bytes;
    spec.registration = bench_.registration;
    spec.iterations = bench_.iterations;
    spec.per_iteration = true;
    spec.checks = bench_.checks;
    for (const uint64_t bytes : sweep_sizes(bench_)) {
      spec.bytes = bytes;
      spec.in_place = false;
      spec.warmups = 1 + bench_.warmups;
      const auto out_of_place = measure_everywhere(spec);
      spec.in_place = true;
      spec.warmups = 1;
      const auto in_place = out_of_place ? measure_everywhere(spec) : std::nullopt;
      if (!in_place) return skip_if_unsupported(spec);
      job_.delivery.print(table_row(*out_of_place, *in_place));
      job_.save_if_cheap();
    }
  }

  // Returns the table's figures: rank 0's group, with the time averaged over all groups.
  std::optional<Measurement> measure_everywhere(const MeasureSpec& spec) {
    std::vector<Order> orders;
    orders.reserve(teams_.size());
    for (Team& team : teams_) orders.push_back({&team, spec});
    measure(job_, orders);
    if (!ok()) return std::nullopt;
    std::optional<Measurement> shown;
    std::vector<double> times_us;
    for (const Team& team : teams_) {
      Measurement one = measurement_of(team, "bench");
      set_time(one, average_us(one.rank_time_us, bench_.average));
      if (library_) one.round = repeat_;
      one.library = library_;
      times_us.insert(times_us.end(), one.rank_time_us.begin(), one.rank_time_us.end());
      if (wrong_ == 0) add(corruption_finding(job_, team));
      wrong_ += one.wrong.value_or(0);
      if (shown && shown->wrong) *shown->wrong += one.wrong.value_or(0);
      if (!shown) shown = one;
      job_.report.measurements.push_back(std::move(one));
    }
    const auto registered = teams_[0].replies[0].measured->registered;
    if (registered && registered != Registered::kYes) {
      job_.skip("registered buffers (-R)", "the library's answer was " + name_of(*registered));
    }
    set_time(*shown, average_us(times_us, bench_.average));
    busbws_.push_back(shown->busbw);
    return shown;
  }

  void skip_if_unsupported(const MeasureSpec& spec) {
    for (Team& team : teams_) {
      if (team.ok() || team.failure->cause != Failure::Cause::kUnsupported) continue;
      const std::string what = fmt::format("{} with {}", name_of(spec.type), name_of(spec.op));
      const std::string reason = std::exchange(team.failure, std::nullopt)->attribution.error;
      job_.skip(what, reason);
      if (&team == teams_.data()) {
        job_.delivery.print(fmt::format("# Skipped {}: {}\n", what, printable(reason)));
      }
    }
  }

  void add(const std::optional<Finding>& finding) {
    if (finding) job_.findings.push_back(with_library(job_, *finding, library_.value_or(0)));
  }

  void report_failure() {
    const auto failed = std::ranges::find_if_not(teams_, &Team::ok);
    if (failed->failure->cause != Failure::Cause::kCulprit) add(failure_finding(job_, *failed));
    job_.skip("the rest of the sweep", "a collective failed");
  }

  void conclude() {
    if (busbws_.empty()) return;
    const double busbw = mean(busbws_);
    std::string check;
    if (const auto floor = parse_number<double>(get_env("NCCL_TESTS_MIN_BW").value_or(""))) {
      check = busbw < 0.9 * *floor ? "FAILED" : "OK";
    }
    if (check == "FAILED") {
      add(Finding{.id = "bench_below_floor",
                  .summary = fmt::format("The mean bus bandwidth, {:.4g} GB/s, is below 90% of "
                                         "NCCL_TESTS_MIN_BW",
                                         busbw),
                  .action = "`nccl-diag run` tests the nodes in pairs, to locate it."});
    }
    if (bench_.checks == 0) job_.skip("the data's correctness", "-c 0 turns the checks off");
    job_.delivery.print(table_footer(bench_.collective, wrong_, busbw, check));
    job_.complete({"bench"});
  }

  Job& job_;
  BenchOptions bench_;
  std::optional<int> library_;
  int repeat_;
  std::vector<Team> teams_;
  uint64_t wrong_ = 0;
  std::vector<double> busbws_;
};

}  // namespace

void run_bench(Job& job) {
  // A figure for fewer ranks than were asked for would pass for the real one.
  if (job.whole_ranks().size() < job.report.ranks.size()) {
    return job.skip("the sweep", "a node failed the roll call");
  }
  if (job.options.libraries.size() < 2) {
    BenchPass(job, std::nullopt, 0).run();
    return;
  }
  alternate_libraries(
      job, [&](int library, int repeat) { return BenchPass(job, library, repeat).run(); });
}

}  // namespace diag
