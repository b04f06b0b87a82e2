#include "run/steps/bench_table.hpp"

#include "base/text.hpp"

namespace diag::run {
namespace {

// With as many decimals as fit. Figures below 0.1, where two would say next to nothing, get more.
std::string fit(double value, int width) {
  for (int decimals = value > 0 && value < 0.1 ? 4 : 2; decimals >= 0; --decimals) {
    std::string text = fmt::format("{:{}.{}f}", value, width, decimals);
    if (static_cast<int>(text.size()) <= width) return text;
  }
  return fmt::format("{:{}.0f}", value, width);
}

std::string half_row(const Measurement& one) {
  return fmt::format("  {}  {}  {}  {:>6}", fit(one.time_us, 7), fit(one.algbw, 6),
                     fit(one.busbw, 6), one.wrong ? std::to_string(*one.wrong) : "N/A");
}

}  // namespace

std::string table_preamble(const Report& report, const BenchOptions& bench,
                           const std::vector<uint64_t>& colours) {
  const bool by_factor = bench.step_factor > 1;
  std::string text = fmt::format(
      "# nccl-diag version {} backend={} library={}\n"
      "# Collective test starting: {}_perf\n"
      "# nThread 1 nGpus 1 minBytes {} maxBytes {} step: {}({}) warmup iters: {} iters: {} "
      "agg iters: 1 validation: {} graph: 0\n#\n# Using devices\n",
      report.run.version, name_of(report.run.backend.value()),
      report.run.libraries.empty() ? "unknown" : report.run.libraries[0].version,
      name_of(bench.collective), bench.min_bytes, bench.max_bytes,
      by_factor ? bench.step_factor : bench.step_bytes, by_factor ? "factor" : "bytes",
      bench.warmups, bench.iterations, bench.checks);
  for (const Rank& rank : report.ranks) {
    const DeviceInfo& device = rank.device;
    text += fmt::format("#  Rank {:2} Group {:2} Pid {:6} on {:>10} device {:2} [{}] {}\n",
                        rank.rank, colours[rank.rank], rank.pid.value_or(0), printable(rank.node),
                        device.index.value_or(rank.local_rank.value_or(0)),
                        device.pci.value_or("0000:00:00").substr(0, 10),
                        printable(device.model.value_or("CPU (no GPU)")));
  }
  return text;
}

std::string table_heading() {
  const auto line = [](const char* size, const char* count, const char* middle, const char* half) {
    return fmt::format("# {:>10}  {:>12}  {:>24}  {}  {} \n", size, count, middle, half, half);
  };
  return fmt::format("#\n#{:62}out-of-place{:23}in-place          \n", "", "") +
         line("size", "count", "type   redop    root", "   time   algbw   busbw  #wrong") +
         line("(B)", "(elements)", "", "   (us)  (GB/s)  (GB/s)        ");
}

std::string table_row(const Measurement& out_of_place, const Measurement& in_place) {
  // nccl-tests prints an operation for sendrecv, and parsers count on it.
  const std::string op = in_place.collective == "sendrecv" ? "sum" : in_place.op;
  return fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", in_place.bytes, in_place.count,
                     in_place.type, op, in_place.root.value_or(-1), half_row(out_of_place),
                     half_row(in_place));
}

std::string table_footer(Collective collective, uint64_t wrong, double mean_busbw,
                         const std::string& bandwidth_check) {
  return fmt::format(
      "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g} {}\n#\n"
      "# Collective test concluded: {}_perf\n",
      wrong, wrong == 0 ? "OK" : "FAILED", mean_busbw, bandwidth_check, name_of(collective));
}

}  // namespace diag::run
