#include <random>

#include "base/text.hpp"
#include "fuzz/check_input.hpp"
#include "logs.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

Json figures_of(Report report) {
  for (Measurement& m : report.measurements) m.source.reset();
  return {report.measurements, report.ranks, ids_of(report)};
}

// A table whose rows NCCL may tear after any of their pieces.
std::string torn_log(std::mt19937& random, bool tear) {
  const std::array kMessages = {"7f3a:7:7 [0] NCCL INFO Channel 00 : 0[1b] -> 1[43]\n",
                                "b:7:9 [0] NCCL INFO Launch mode Parallel\n",
                                "\n[2026-01-31 12:00:00] b:7:9 [0] init.cc:12 NCCL WARN 1.5 2.5\n",
                                "[2026-01-31 12:00:00] b:7:9 [0] NCCL INFO Connected\n"};
  std::string text = log_heading({"7f3a", "b.example", "c", "d"});
  for (uint64_t bytes = 8; bytes < 1e12; bytes *= 32) {
    const double time_us = 20 + bytes / 40e3;
    const std::string reading = fmt::format("  {:7.2f}  {:6.2f}  {:6.2f}  {:6}", time_us,
                                            bytes / 1e3 / time_us, 1.5 * bytes / 1e3 / time_us, 0);
    for (const std::string& piece :
         {fmt::format("{:12}  {:12}  float  sum  -1", bytes, bytes / 4), reading, reading}) {
      text += piece;
      if (tear && random() % 3 == 0) text += kMessages.at(random() % kMessages.size());
    }
    text += '\n';
  }
  return text + kLogFooter;
}

TEST(ImportProperty, PrefixesLineEndsAndTearsChangeNoFigure) {
  const std::array kPrefixes = {"",
                                "\t  ",
                                "[1,0]<stdout>:",
                                " 0: ",
                                "node7:",
                                "1769860800.25 ",
                                "[pod/a/b] 2026-01-31T12:00:00.5Z ",
                                "\x1b[32mpod\x1b[0m ",
                                "Jan 31 12:00:00 node7 job[7]: "};
  const std::array kEnds = {"\n", "\r\n", "\r\r\n", "\r", " \x1b[0m\n", "\n\n"};
  std::mt19937 random(1);
  const Json clean = figures_of(imported(torn_log(random, false)));
  ASSERT_EQ(clean[0].size(), 16);
  for (const char* prefix : kPrefixes) {
    for (const char* end : kEnds) {
      std::string text;
      for (const auto& line : split(torn_log(random, true), "\n")) text += prefix + line + end;
      ASSERT_EQ(figures_of(imported(text)), clean) << text;
    }
  }
}

TEST(ImportProperty, ALogCutBeforeItsFooterNeverPasses) {
  std::mt19937 random(2);
  const std::string log = torn_log(random, true);
  for (size_t length = log.find('\n'); length < log.find("# Out"); length += 1 + random() % 9) {
    ASSERT_EQ(verdict_of(imported(log.substr(0, length))), Verdict::kIncomplete) << length;
  }
}

TEST(ImportProperty, MutatedInputIsReadOrRefused) {
  std::mt19937 random(3);
  for (const std::string seed : {"seed.log", "seed.json"}) {
    const std::string original = read_text(SOURCE_DIR "/tests/fuzz/" + seed, kMostInputBytes);
    for (int i = 0; i < 150; ++i) {
      std::string text = original;
      for (int edits = 1 + i % 4; edits > 0; --edits) {
        const std::string piece = random() % 2 == 0
                                      ? text.substr(random() % text.size(), random() % 40)
                                      : std::string(1, static_cast<char>(random()));
        const size_t at = random() % text.size();
        text.replace(at, random() % 8, piece);
      }
      ASSERT_NO_THROW(check_input(text)) << text;
    }
  }
}

}  // namespace
}  // namespace diag::test
