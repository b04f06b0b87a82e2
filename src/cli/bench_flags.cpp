#include "base/text.hpp"
#include "cli/run_options.hpp"

namespace diag::cli {
namespace {

// nccl-tests' other flags. Each is taken at the one value that describes what is done here.
struct FixedFlag {
  const char* names;
  const char* only_value;
};
constexpr std::array kFixedFlags = std::to_array<FixedFlag>({
    {"-g,--ngpus", "1"},
    {"-t,--nthreads", "1"},
    {"-m,--agg_iters", "1"},
    {"-N,--run_cycles", "1"},
    {"-p,--parallel_init", "0"},
    {"-z,--blocking", "0"},
    {"-y,--stream_null", "0"},
    {"-G,--cudagraph", "0"},
    {"-C,--report_cputime", "0"},
    {"-S,--report_timestamps", "0"},
    {"-D,--device_implementation", "0"},
    {"-M,--memory", "0"},
    {"-u,--unalign", "0"},
    {"-I,--per_iter_timing", "0"},
    {"-K,--per_iter_skip", "0"},
    {"-J,--output_file", nullptr},
    {"-x,--cta_policy", nullptr},
    {"-V,--device_cta_count", nullptr},
});

void add_fixed_flag(CLI::App& command, const FixedFlag& flag) {
  const auto check = [flag](const std::string& value) {
    if (flag.only_value == nullptr)
      throw InputError(fmt::format("{} is not supported", flag.names));
    if (value == flag.only_value) return;
    const bool about_gpus = flag.names[1] == 'g' || flag.names[1] == 't';
    throw InputError(fmt::format("{} {} is not supported, only {}{}", flag.names, value,
                                 flag.only_value,
                                 about_gpus ? ": each GPU gets a rank of its own" : ""));
  };
  command.add_option_function<std::string>(flag.names, check)->group("");
}

template <NamedEnum T>
std::vector<T> one_or_all(const std::string& name, const char* what) {
  return name == "all" ? all_values<T>() : std::vector{parse_name<T>(name, what)};
}

Collective parse_collective(std::string name) {
  if (name.ends_with("_perf")) name.resize(name.size() - 5);
  return parse_name<Collective>(name, "collective");
}

}  // namespace

void add_bench_flags(CLI::App& command, run::RunOptions& options) {
  run::BenchOptions& bench = options.bench.emplace();
  const auto text = [&](const char* names, const char* help,
                        const std::function<void(const std::string&)>& take) {
    return command.add_option_function<std::string>(names, take, help);
  };
  text("collective",
       "all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, gather, scatter or "
       "sendrecv",
       [&](const std::string& name) { bench.collective = parse_collective(name); })
      ->required();
  text("-b,--minbytes", "The smallest size (32M)",
       [&](const std::string& size) { bench.min_bytes = run::parse_size(size); });
  text("-e,--maxbytes", "The largest size (32M)",
       [&](const std::string& size) { bench.max_bytes = run::parse_size(size); });
  text("-i,--stepbytes", "The step between sizes (1M)",
       [&](const std::string& size) { bench.step_bytes = run::parse_size(size); });
  command
      .add_option("-f,--stepfactor", bench.step_factor, "The factor between sizes, in place of -i")
      ->check(number_between(1, 1 << 20));
  command.add_option("-n,--iters", bench.iterations, "Timed iterations (20)")
      ->check(number_between(1, 1e6));
  command.add_option("-w,--warmup_iters", bench.warmups, "Warm-up iterations (1)")
      ->check(number_between(0, 1e6));
  command.add_option("-c,--check", bench.checks, "Verified operations at each size (1)")
      ->check(number_between(0, 1e6));
  text("-d,--datatype", "An NCCL type, or all (float)", [&](const std::string& name) {
    bench.types = one_or_all<DataType>(name, "data type (-d)");
  });
  text("-o,--op", "sum (default), prod, max, min, avg or all", [&](const std::string& name) {
    bench.ops = one_or_all<RedOp>(name, "operation (-o)");
    std::erase(bench.ops, RedOp::kNone);
    if (bench.ops.empty()) throw InputError("-o none is not a reduction");
  });
  text("-r,--root", "The root's rank, or all (0)", [&](const std::string& root) {
    bench.root = root == "all" ? -1 : parse_number<int>(root);
    if (bench.root < -1) throw InputError(fmt::format("-r '{}' is neither a rank nor all", root));
    if (bench.root == -1) bench.root.reset();
  });
  command
      .add_option("-a,--average", bench.average,
                  "Time over ranks: 0 rank 0's, 1 mean (default), 2 least, 3 greatest")
      ->check(number_between(0, 3));
  command
      .add_option("-R,--local_register", bench.registration,
                  "Register buffers: 0 no (default), 1 locally, 2 as windows")
      ->check(number_between(0, 2));
  for (const FixedFlag& flag : kFixedFlags) add_fixed_flag(command, flag);
}

}  // namespace diag::cli
