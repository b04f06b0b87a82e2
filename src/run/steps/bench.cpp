#include "base/stats.hpp"
#include "base/text.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"
#include "run/steps/bench_table.hpp"
#include "run/steps/libraries.hpp"

namespace diag::run {
namespace {

double average_us(const std::vector<double>& times_us, Average how) {
  if (how == Average::kRankZero) return times_us.front();
  return how == Average::kMean ? mean(times_us) : quantile(times_us, how == Average::kMin ? 0 : 1);
}

// One table: every type, operation, root and size, with one library.
class BenchPass {
 public:
  BenchPass(RunContext& context, std::optional<int> library, int repeat)
      : context_(context), bench_(*context.options.bench), library_(library), repeat_(repeat) {}

  bool run() {
    start();
    if (library_) {
      connect_with_library(context_, comms_, *library_);
    } else {
      connect(context_, pointers_to(comms_));
    }
    const auto smallest =
        std::ranges::min(comms_, {}, [](const Comm& one) { return one.ranks.size(); });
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
    disconnect(context_, pointers_to(comms_));
    ok() ? conclude() : report_failure();
    return ok();
  }

 private:
  bool ok() const { return std::ranges::all_of(comms_, &Comm::ok); }

  void start() {
    std::vector<uint64_t> colours;
    std::map<uint64_t, std::vector<int>> groups;
    for (const Rank& rank : context_.report.ranks) {
      colours.push_back(split_colour(rank.rank));
      groups[colours.back()].push_back(rank.rank);
    }
    for (const auto& [colour, ranks] : groups) {
      comms_.push_back(make_comm(context_, ranks));
      if (has_root(bench_.collective) && bench_.root >= static_cast<int>(ranks.size())) {
        throw InputError(
            fmt::format("the root (-r {}) is not among {} ranks", *bench_.root, ranks.size()));
      }
    }
    const uint64_t limit_bytes = context_.buffer_limit_bytes();
    if (bench_.min_bytes > limit_bytes) {
      throw InputError(fmt::format("the smallest size, {}, does not fit: memory allows {}",
                                   format_bytes(bench_.min_bytes), format_bytes(limit_bytes)));
    }
    context_.sink.print(table_preamble(context_.report, bench_, colours));
    if (bench_.max_bytes > limit_bytes) {
      context_.sink.print(
          fmt::format("#\n# Reducing maxBytes to {} due to memory limitation\n", limit_bytes));
      context_.skip("sizes above " + format_bytes(limit_bytes), "they do not fit in memory");
      bench_.max_bytes = limit_bytes;
    }
    context_.sink.print(table_heading());
  }

  void sweep(worker::MeasureSpec spec) {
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
      context_.sink.print(table_row(*out_of_place, *in_place));
      context_.save_if_cheap();
    }
  }

  // Returns the table's figures: rank 0's group, with the time averaged over all groups.
  std::optional<Measurement> measure_everywhere(const worker::MeasureSpec& spec) {
    std::vector<CommOp> ops;
    ops.reserve(comms_.size());
    for (Comm& comm : comms_) ops.push_back({&comm, spec});
    measure(context_, ops);
    if (!ok()) return std::nullopt;
    std::optional<Measurement> shown;
    std::vector<double> times_us;
    for (const Comm& comm : comms_) {
      Measurement one = measurement_of(comm, Step::kBench);
      set_time(one, average_us(one.rank_time_us, bench_.average));
      if (library_) one.round = repeat_;
      one.library = library_;
      times_us.insert(times_us.end(), one.rank_time_us.begin(), one.rank_time_us.end());
      if (wrong_ == 0) add(corruption_finding(context_, comm));
      wrong_ += one.wrong.value_or(0);
      if (shown && shown->wrong) *shown->wrong += one.wrong.value_or(0);
      if (!shown) shown = one;
      context_.report.measurements.push_back(std::move(one));
    }
    const auto registered = comms_[0].replies[0].measured->registered;
    if (registered && registered != backend::Registered::kYes) {
      context_.skip("registered buffers (-R)", "the library's answer was " + name_of(*registered));
    }
    set_time(*shown, average_us(times_us, bench_.average));
    busbws_.push_back(shown->busbw);
    return shown;
  }

  void skip_if_unsupported(const worker::MeasureSpec& spec) {
    for (Comm& comm : comms_) {
      if (comm.ok() || comm.failure->cause != control::Failure::Cause::kUnsupported) continue;
      const std::string what = fmt::format("{} with {}", name_of(spec.type), name_of(spec.op));
      const std::string reason = std::exchange(comm.failure, std::nullopt)->attribution.error;
      context_.skip(what, reason);
      if (&comm == comms_.data()) {
        context_.sink.print(fmt::format("# Skipped {}: {}\n", what, printable(reason)));
      }
    }
  }

  void add(const std::optional<Finding>& finding) {
    if (finding)
      context_.findings.push_back(with_library(context_, *finding, library_.value_or(0)));
  }

  void report_failure() {
    const auto failed = std::ranges::find_if_not(comms_, &Comm::ok);
    if (failed->failure->cause != control::Failure::Cause::kCulprit)
      add(failure_finding(context_, *failed));
    context_.skip("the rest of the sweep", "a collective failed");
  }

  void conclude() {
    if (busbws_.empty()) return;
    const double busbw = mean(busbws_);
    std::string check;
    if (const auto floor = parse_number<double>(get_env("NCCL_TESTS_MIN_BW").value_or(""))) {
      check = busbw < 0.9 * *floor ? "FAILED" : "OK";
    }
    if (check == "FAILED") {
      add(make_finding(
          "bench_below_floor",
          {.summary = fmt::format("The mean bus bandwidth, {:.4g} GB/s, is below 90% of "
                                  "NCCL_TESTS_MIN_BW",
                                  busbw)}));
    }
    if (bench_.checks == 0) context_.skip("the data's correctness", "-c 0 turns the checks off");
    context_.sink.print(table_footer(bench_.collective, wrong_, busbw, check));
    context_.complete({Step::kBench});
  }

  RunContext& context_;
  BenchOptions bench_;
  std::optional<int> library_;
  int repeat_;
  std::vector<Comm> comms_;
  uint64_t wrong_ = 0;
  std::vector<double> busbws_;
};

}  // namespace

void run_bench(RunContext& context) {
  // A figure for fewer ranks than were asked for would pass for the real one.
  if (context.usable_ranks().size() < context.report.ranks.size()) {
    return context.skip("the sweep", "a node failed the inventory");
  }
  if (context.options.libraries.size() < 2) {
    BenchPass(context, std::nullopt, 0).run();
    return;
  }
  alternate_libraries(
      context, [&](int library, int repeat) { return BenchPass(context, library, repeat).run(); });
}

}  // namespace diag::run
