#include "base/text.hpp"
#include "logs/json_objects.hpp"
#include "logs/results_files.hpp"
#include "report/json_text.hpp"

namespace diag::logs {
namespace {

constexpr int kMostGpusOfAProcess = 128;

std::string text_at(const Json& object, const char* key) { return text_of(member_of(object, key)); }

template <class T>
std::optional<T> number_at(const Json& object, const char* key) {
  return parse_number<T>(text_at(object, key));
}

// `env` is the whole environment, with its secrets and with bytes that no JSON parser takes.
std::string without_environment(std::string_view object) {
  for (auto rest = text_after(object, "\"env\""); !rest.empty();
       rest = text_after(rest, "\"env\"")) {
    const std::string_view list = rest.starts_with(':') ? trim(rest.substr(1)) : "";
    if (!list.starts_with('[')) continue;
    return fmt::format("{}[]{}", object.substr(0, list.data() - object.data()),
                       list.substr(json_extent(list).value_or(list.size())));
  }
  return std::string(object);
}

// `devices` has only the first GPU of each process.
void read_devices(const Json& config, LoggedTest& test) {
  const auto count = [&](const char* key) {
    return std::clamp(number_at<int>(config, key).value_or(1), 1, kMostGpusOfAProcess);
  };
  const int gpus = std::min(count("nthreads") * count("ngpus"), kMostGpusOfAProcess);
  int first_rank = 0;
  for (const Json& device : member_of(config, "devices")) {
    ListedRank listed{.group = number_at<int>(device, "group").value_or(0),
                      .host = text_at(device, "hostname"),
                      .device = number_at<uint16_t>(device, "device"),
                      .bus = text_at(device, "device_hex"),
                      .model = join_words(text_at(device, "device_info"))};
    for (int gpu = 0; gpu < gpus && !listed.host.empty(); ++gpu) {
      listed.rank = first_rank + gpu;
      test.ranks.push_back(listed);
      listed.device = listed.device.value_or(0) + 1;
      listed.bus.clear();
    }
    first_rank += gpus;
  }
  if (first_rank > std::ssize(test.ranks)) test.stated_ranks = first_rank;
}

void read_config(const Json& config, LoggedTest& test) {
  test.iterations = number_at<int>(config, "iterations");
  if (test.iterations < 1) test.iterations.reset();
  const auto min_bytes = number_at<uint64_t>(config, "minimum_bytes");
  const auto max_bytes = number_at<uint64_t>(config, "maximum_bytes");
  const auto factor = number_at<uint64_t>(config, "step_factor");
  const auto step = factor ? factor : number_at<uint64_t>(config, "step_bytes");
  if (min_bytes && max_bytes && step) test.sizes = {*min_bytes, *max_bytes, *step, !!factor};
  read_devices(config, test);
}

Row row_of(const Json& result, size_t line) {
  const auto bytes = number_at<uint64_t>(result, "size");
  Row row{.line = line,
          .bytes = bytes.value_or(0),
          .count = number_at<uint64_t>(result, "count").value_or(0),
          .type = text_at(result, "type"),
          .root = number_at<int>(result, "root")};
  if (row.root < 0) row.root.reset();
  if (const std::string op = text_at(result, "redop"); !op.empty()) row.op = op;
  for (const bool in_place : {false, true}) {
    const Json& figures = member_of(result, in_place ? "in_place" : "out_of_place");
    if (figures.is_null() || !bytes) continue;
    const Columns columns{.counts_wrong = true, .cpu_time = figures.contains("cpu_time")};
    const bool unchecked = figures.contains("nwrong") && member_of(figures, "nwrong").is_null();
    const std::array cells = {text_at(figures, columns.cpu_time ? "cpu_time" : "time"),
                              text_at(figures, "alg_bw"), text_at(figures, "bus_bw"),
                              unchecked ? "N/A" : text_at(figures, "nwrong")};
    add_reading(row, {cells.begin(), cells.end()}, columns, in_place);
  }
  return row;
}

void read_footer(const Json& run, LoggedTest& test) {
  const auto wrong = number_at<int64_t>(member_of(run, "out_of_bounds"), "count");
  test.footers = wrong ? 1 : 0;
  test.out_of_bounds = wrong.value_or(0) != 0;
  // Misspelt before February 2026.
  for (const std::string word : {"bandwidth", "bandwidith"}) {
    const Json& average = member_of(run, ("average_bus_" + word).c_str());
    if (text_at(average, "okay") == "false") test.below_minimum = text_at(average, word.c_str());
  }
  // NCCL's last warning, which a healthy run may have too.
  for (const Json& error : member_of(run, "errors")) {
    if (!wrong) test.error = text_of(error).substr(0, kMostQuoted);
  }
}

}  // namespace

bool looks_like_nccl_json(std::string_view text) {
  return starts_with_object(text) && contains(text, "\"args\"") &&
         (contains(text, "\"start_time\"") || contains(text, "\"nccl_version\""));
}

ParsedLog parse_nccl_json(std::string_view text) {
  ParsedLog log;
  for_each_object(text, [&](std::string_view object, size_t line) {
    const Json run = parse_up_to_error(without_environment(object));
    const Json& arguments = member_of(run, "args");
    if (!arguments.is_array() || arguments.empty()) return log.unread_lines.push_back(line);
    LoggedTest& test = log.tests.emplace_back(LoggedTest{.line = line});
    if (const std::string program = text_of(arguments[0]); contains(program, "_perf")) {
      test.name = program_stem(program);
    }
    test.library_version = version_in(text_at(run, "nccl_version"));
    read_config(member_of(run, "config"), test);
    if (run.contains("results")) test.columns = Columns{.has_op = true, .counts_wrong = true};
    bool damaged = false;
    for (const Json& result : member_of(run, "results")) {
      Row row = row_of(result, line);
      damaged |= row.damaged || row.readings.empty();
      if (!row.readings.empty()) test.rows.push_back(std::move(row));
    }
    if (damaged) log.unread_lines.push_back(line);
    read_footer(run, test);
  });
  return log;
}

}  // namespace diag::logs
