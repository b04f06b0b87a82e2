#include "logs/readers.hpp"

#include <algorithm>

#include "logs/nccl_tests.hpp"
#include "logs/results_files.hpp"

namespace diag::logs {
namespace {

struct LogReader {
  bool (*sniff)(std::string_view text);
  ParsedLog (*read)(std::string_view text);
};

// The first that knows the text reads it. A table can stand anywhere in a job's output, so that
// reader comes last.
constexpr auto kReaders = std::to_array<LogReader>({
    {looks_like_nccl_json, parse_nccl_json},
    {looks_like_rccl_json, parse_rccl_json},
    {looks_like_rccl_csv, parse_rccl_csv},
    {[](std::string_view) { return true; }, parse_log},
});

const LogReader& reader_of(std::string_view text) {
  return *std::ranges::find_if(kReaders, [&](const LogReader& one) { return one.sniff(text); });
}

}  // namespace

ParsedLog read_log(std::string_view text) { return reader_of(text).read(text); }

bool is_results_file(std::string_view text) { return &reader_of(text) != &kReaders.back(); }

}  // namespace diag::logs
