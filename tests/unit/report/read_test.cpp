#include "report/read.hpp"

#include "report/verdict.hpp"
#include "support/support.hpp"

namespace diag {
namespace {

Report readable_report() {
  Report report = start_report("run");
  report.run.finished = true;
  report.nodes = {{.name = "a"}};
  report.ranks = {{.rank = 0, .node = "a"}, {.rank = 1, .node = "a"}};
  report.findings = {{.id = "x", .summary = R"(says "}], {"schema_version": \)", .action = "a"}};
  report.measurements = {
      {.step = Step::kWorld, .collective = "reduce", .ranks = {0, 1}, .busbw = 0.1}};
  return report;
}

const Report kReadable = readable_report();
const std::string kReadableText = to_json_text(kReadable);
const std::string kReadableLine = to_json_text(kReadable, JsonLayout::kOneLine);

std::string edited(const std::function<void(Json&)>& edit) {
  Json json = Json::parse(kReadableText);
  edit(json);
  return dump(json);
}

std::string refusal_of(const std::string& text) {
  try {
    parse_report(text, "file");
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(ReadReport, ReadsTheSameHoweverItWasSaved) {
  std::string crlf;
  for (const char c : dump(Json::parse(kReadableText), 2))
    crlf += c == '\n' ? "\r\n" : std::string(1, c);
  std::string utf16 = "\xff\xfe";
  for (const char c : "starting\r\n" + kReadableLine) utf16 += {c, '\0'};
  const std::string prefix = "[pod/a/b] 2026-01-31T12:00:00.5Z ";
  const test::TempDir folder;
  for (const std::string& text :
       {"\xef\xbb\xbf" + crlf, utf16, nlohmann::json::parse(kReadableText).dump(4),
        prefix + "a \" and a {\n" + prefix + kReadableLine + prefix + "done\n",
        "{\"level\":\"info\"}\n" + kReadableLine, "$ cat report.json\n" + crlf + "\n$ ",
        kReadableLine.substr(0, 300) + "\nrestarted\n" + kReadableLine,
        to_json_text(start_report("run"), JsonLayout::kOneLine) + kReadableLine}) {
    EXPECT_EQ(to_json_text(read_report(folder.write("saved", text))), kReadableText) << text;
  }
}

TEST(ReadReport, CallsEveryCutTruncated) {
  for (size_t length = 1; length + 1 < kReadableText.size(); ++length) {
    ASSERT_THAT(refusal_of(kReadableText.substr(0, length)), testing::HasSubstr("truncated"))
        << length;
  }
  EXPECT_THAT(refusal_of("log\n" + kReadableLine + kReadableLine.substr(0, 99) + "\nkilled\n"),
              testing::HasSubstr("truncated"));
}

TEST(ReadReport, NamesTheCauseOfARefusal) {
  std::string wide = "{";
  for (int i = 0; i < 40000; ++i) wide += fmt::format("\"{}\":0,", i);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {" \n", "empty"},
      {R"({"kind": "Pod"})", "not a nccl-diag report"},
      {R"([{"kind": "Pod"}])", "not a nccl-diag report"},
      {"Error from server", "not a nccl-diag report"},
      {"# size busbw\n# (B) (GB/s)", "nccl-diag import"},
      {R"({"schema_version": 2, "other": []})", "schema version 2 is newer"},
      {R"({"schema_version": 1, "run": )" + std::string(100000, '['), "nesting"},
      {wide, "more properties than the limit"},
      {R"({"schema_version": 1,})", "not valid JSON"},
      {edited([](Json& j) { j["coverage"]["not_tested"][0]["verdict"] = "fail"; }),
       "gap's verdict"},
      {edited([](Json& j) { j.erase("findings"); }), "no 'findings'"},
      {edited([](Json& j) { j["findings"][0]["severity"] = "grave"; }), "severity 'grave'"},
      {edited([](Json& j) { j["measurements"][0]["ranks"][1] = 2; }), "has rank 2"},
      {edited([](Json& j) { j["measurements"][0]["ranks"][1] = -1; }), "has rank -1"},
      {edited([](Json& j) { j["measurements"][0]["busbw"] = nullptr; }), "no 'busbw'"},
      {edited([](Json& j) { j["measurements"][0]["busbw"] = "1"; }),
       "measurements[0] is not valid"},
      {edited([](Json& j) { j["ranks"][1]["rank"] = 0; }), "each rank from 0 once"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal_of(text), testing::HasSubstr(cause));
}

TEST(ReadReport, RefusesAFilePastTheLimitWithoutReadingIt) {
  const test::TempDir folder;
  std::filesystem::resize_file(folder.write("huge", ""), kMostInputBytes + 1);
  EXPECT_THAT([&] { read_report(folder / "huge"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("limit of 1 GiB")));
}

TEST(ReadReport, TheWorseOfVerdictAndFindingsHolds) {
  const std::string relabelled = edited([](Json& j) { j["verdict"] = "pass"; });
  EXPECT_EQ(extract_report_json(relabelled, "file").json, kReadableText);
  for (const Verdict stated : all_values<Verdict>()) {
    const std::string emptied = edited([&](Json& j) {
      j["verdict"] = name_of(stated);
      j["findings"].clear();
    });
    EXPECT_EQ(verdict_of(parse_report(emptied, "file")), stated);
  }
}

TEST(ReadReport, AFinishedRunThatIsIncompleteStaysFinished) {
  Report report = kReadable;
  report.findings.clear();
  report.nodes.push_back({.name = "b"});
  report.coverage.not_tested = {
      {.what = "w", .reason = "r", .nodes = {{"b"}}, .verdict = Verdict::kIncomplete}};
  const std::string text = to_json_text(report);
  EXPECT_TRUE(parse_report(text, "file").run.finished);
  EXPECT_EQ(to_json_text(parse_report(text, "file")), text);
  EXPECT_EQ(extract_report_json(text, "file").json, text);
}

TEST(ReadReport, ExtractedJsonGainsTheRemediesAndNodeVerdictsThatItLacks) {
  const std::string released = edited([](Json& j) {
    j["findings"][0].erase("remedy");
    j["nodes"][0].erase("verdict");
  });
  const Json json = Json::parse(extract_report_json(released, "file").json);
  EXPECT_EQ(json["findings"][0]["remedy"], "rerun");
  EXPECT_EQ(json["nodes"][0]["verdict"], "warn");
}

TEST(ReadReport, AFindingWithNoRemedyDrainsWhatItDidIn010) {
  const auto remedy_for = [](const char* scope, const Json& evidence) {
    const std::string text = edited([&](Json& j) {
      j["findings"][0].erase("remedy");
      j["findings"][0].update({{"scope", scope}, {"kind", "config"}, {"evidence", evidence}});
    });
    return remedy_of(parse_report(text, "file").findings[0]);
  };
  EXPECT_EQ(remedy_for("node", {{"cause", "gpu_busy"}}), Remedy::kDrain);
  EXPECT_EQ(remedy_for("node", {{"stopped_by_kubernetes", true}}), Remedy::kRerun);
  EXPECT_EQ(remedy_for("path", Json::object()), Remedy::kFixFabric);
}

TEST(ReadReport, ExtractedJsonKeepsUnknownPropertiesAndEscapesControls) {
  const std::string text = edited([](Json& j) {
    j["later"] = {1, {{"a", "x \u009b\x7f y"}}};
    j["measurements"][0]["later"] = 2.5;
  });
  const std::string json = extract_report_json("log\n" + text + "\n", "file").json;
  EXPECT_EQ(Json::parse(json), Json::parse(text));
  EXPECT_THAT(json, testing::HasSubstr(R"(x \u009b\u007f y)"));
}

}  // namespace
}  // namespace diag
