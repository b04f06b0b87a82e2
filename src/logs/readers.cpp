#include "logs/readers.hpp"

namespace diag::logs {
namespace {

struct LogReader {
  bool (*sniff)(std::string_view text);
  ParsedLog (*read)(std::string_view text);
};

// The first that knows the text reads it. A table can stand anywhere in a job's output, so that
// reader comes last.
constexpr auto kReaders = std::to_array<LogReader>({
    {[](std::string_view) { return true; }, parse_log},
});

}  // namespace

ParsedLog read_log(std::string_view text) {
  for (const LogReader& reader : kReaders) {
    if (reader.sniff(text)) return reader.read(text);
  }
  return {};
}

}  // namespace diag::logs
