// Logs as people really save them. Their hosts and figures are invented.
#include <regex>

#include "base/file.hpp"
#include "logs.hpp"
#include "report/io.hpp"
#include "report/verdict.hpp"

namespace diag::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string kCases = SOURCE_DIR "/tests/unit/import/cases/";

Report imported_case(const std::string& name) {
  Report report = import::import_logs({kCases + name});
  expect_valid(report);
  return report;
}

// "fail node elm-02 gpu_taken" for each finding that is no note, with its cause if it has one.
std::vector<std::string> answers_of(const Report& report) {
  std::vector<std::string> answers;
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::kInfo) continue;
    std::string text = name_of(finding.severity) + " " + name_of(finding.scope);
    for (const Suspect& suspect : finding.suspects) text += " " + suspect.node;
    answers.push_back(text + " " + finding.evidence.value("cause", finding.id));
  }
  return answers;
}

TEST(Cases, AFailureIsLaidToItsCauseAndOneSightingDrainsNoNode) {
  struct Case {
    const char* name;
    const char* answer;
    std::vector<const char*> words;
  };
  for (const auto& [name, answer, words] : std::vector<Case>{
           {"02a-start-gpu-busy.log", "fail node elm-02 gpu_taken"},
           {"02b-start-duplicate-gpu.log", "fail node elm-02 duplicate_gpu"},
           {"02c-start-cuda-802.log", "fail node elm-02 fabric_not_ready"},
           {"02d-start-nvls.log", "fail node elm-02 nvls_fault"},
           {"03a-local-out-of-memory.log", "fail node elm-02 gpu_taken", {"smaller"}},
           {"03b-local-shm-full.log", "fail node elm-02 shm_too_small"},
           {"04a-warn-memlock.log", "fail node elm-02 memlock_too_small"},
           {"04b-warn-retries-exceeded.log",
            "fail path elm-01 elm-02 rdma_unanswered",
            {"mlx5_3", "192.0.2."}},
           {"04c-warn-no-route.log", "tcp_blocked", {"elm-03", "192.0.2.11"}},
           {"04d-warn-mixed-versions.log", "fail cluster odd_nccl_version"},
           {"10a-launch-failed", "fail node elm-03 library_missing", {"libnccl.so.2"}},
           {"10b-second-launch-failed.log", "fail node elm-02 library_missing"},
           {"17-warn-modify-qp.log", "fail path elm-01 elm-02", {"mlx5_2", "GID index 3"}},
           {"18-warn-wrong-type.log",
            "fail cluster networks_differ",
            {"elm-02 found no RDMA device"}},
           {"19-warn-protection-error.log",
            "fail nic elm-01 rdma_protection_error",
            {"mlx5_3", "ACS"}}}) {
    SCOPED_TRACE(name);
    const Report report = imported_case(name);
    ASSERT_THAT(answers_of(report), ElementsAre(HasSubstr(answer)));
    EXPECT_EQ(exit_code_of(report), kExitFail);
    EXPECT_THAT(nodes_to_drain(report), IsEmpty());
    const Finding finding = findings_of(report, Severity::kFail).at(0);
    for (const char* word : words) EXPECT_THAT(dump(finding), HasSubstr(word));
  }
}

TEST(Cases, AMangledTableOrAResultsFileIsReadWhole) {
  for (const auto& [name, ranks] : std::map<std::string, size_t>{{"05a-no-footer.log", 2},
                                                                 {"06a-rows-run-together.log", 2},
                                                                 {"06b-wrapped.log", 2},
                                                                 {"06c-wide-spaces.log", 2},
                                                                 {"06d-markdown-table.log", 2},
                                                                 {"08a-ranks-cut-middle.log", 32},
                                                                 {"08b-ranks-cut-end.log", 32},
                                                                 {"08c-only-last-rank.log", 32},
                                                                 {"12a-nccl-tests.json", 2},
                                                                 {"12b-rccl-tests.json", 16},
                                                                 {"12c-rccl-tests.csv", 16},
                                                                 {"12d-rccl-tests-lines.json", 8},
                                                                 {"13a-no-hashes.log", 2},
                                                                 {"13b-no-hashes-rendered.log", 2},
                                                                 {"14-torn-by-rank-labels.log", 2},
                                                                 {"15-oldest-table.log", 2}}) {
    SCOPED_TRACE(name);
    const Report report = imported_case(name);
    EXPECT_EQ(verdict_of(report), Verdict::kPass) << Json(report.findings);
    ASSERT_EQ(report.measurements.size(), 6);
    EXPECT_EQ(report.measurements[0].ranks.size(), ranks);
    EXPECT_TRUE(ranks == 2 || report.measurements[0].collective == "all_reduce");
  }
}

TEST(Cases, WhatRanAndCannotBeTrustedWarns) {
  for (const auto& [name, id] :
       std::map<std::string, std::string>{{"09a-sockets-on-ipoib.log", "sockets_despite_rdma"},
                                          {"09b-sockets-by-setting.log", "sockets"},
                                          {"11-one-rank.log", "log_one_rank"},
                                          {"16-same-host-name.log", "log_same_host_name"},
                                          {"20-cliff.log", "log_cliff"}}) {
    EXPECT_THAT(answers_of(imported_case(name)), ElementsAre(HasSubstr(id))) << name;
  }
}

TEST(Cases, NeitherAnotherModelNorAMissingFooterIsAFault) {
  const Report mixed = imported_case("01-mixed-models");
  EXPECT_EQ(exit_code_of(mixed), kExitPass);
  EXPECT_THAT(dump(Json(mixed.coverage.not_tested)), HasSubstr("oak-01"));
  EXPECT_THAT(answers_of(imported_case("05b-pairs-no-footer")), IsEmpty());
}

TEST(Cases, AResultsFileThatWasPastedOrRewrittenReadsTheSame) {
  for (const std::string name :
       {"12a-nccl-tests.json", "12b-rccl-tests.json", "12c-rccl-tests.csv"}) {
    const std::string clean = read_text(kCases + name, 1 << 20);
    for (const std::string& text :
         {"```\n" + clean + "\n```\n", "// from Monday\n" + clean,
          std::regex_replace(clean, std::regex("268435456"), "268435456.0"),
          std::regex_replace(clean, std::regex("\"elm-01\""), "null")}) {
      const Report report = imported(text);
      EXPECT_EQ(verdict_of(report), Verdict::kPass) << text;
      EXPECT_EQ(report.measurements.at(0).bytes, 268435456);
      EXPECT_EQ(report.measurements[0].ranks.size(), imported(clean).measurements[0].ranks.size());
    }
  }
}

TEST(Cases, TheEnvironmentOfAResultsFileStaysOutOfTheReport) {
  EXPECT_THAT(to_json_text(imported_case("12a-nccl-tests.json")), Not(HasSubstr("SITE_NOTE")));
}

}  // namespace
}  // namespace diag::test
