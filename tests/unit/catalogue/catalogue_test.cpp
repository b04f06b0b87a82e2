#include <regex>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "rules/rules.hpp"
#include "support/support.hpp"

namespace diag {
namespace {

constexpr const char* kPage = SOURCE_DIR "/docs/reference/findings.md";
constexpr size_t kMostBytes = 1 << 20;

constexpr const char* kIntroduction =
    R"(# Findings

<!-- Made from the code by tests/unit/catalogue. NCCL_DIAG_UPDATE_GOLDEN=1 writes it again. -->

One fault gives one finding, whose `id` is stable. [Acting on a verdict](../act.md) explains
severities and remedies, and [the report](report.md) a finding's keys and evidence.

The severity below is the usual one. A remedy of `drain` or `reset` holds only where a node or one
of its parts is singled out. Otherwise it is `fix_fabric` for a path, rail or boundary, and `rerun`
for the cluster. An `info` finding's remedy is `none`.
)";

std::vector<CatalogueSection> all_sections() {
  std::vector<CatalogueSection> sections = catalogue();
  sections.insert(sections.begin() + 1, {rules::rules_section(), rules::causes_section()});
  return sections;
}

std::string table_of(const CatalogueSection& section) {
  const bool causes = section.title == rules::causes_section().title;
  std::string text = causes
                         ? "| Id | Remedy | Meaning | Action |\n|---|---|---|---|\n"
                         : "| Id | Severity | Remedy | Meaning | Action |\n|---|---|---|---|---|\n";
  for (const FindingType& type : section.types) {
    text += fmt::format("| `{}` | {}`{}` | {} | {} |\n", join(split(type.ids), "`, `"),
                        causes ? "" : name_of(type.severity) + " | ", name_of(type.remedy),
                        type.meaning, type.action);
  }
  return text;
}

TEST(Catalogue, IsWhatTheFindingsPageSays) {
  std::string page = kIntroduction;
  for (const CatalogueSection& section : all_sections()) {
    page += "\n## " + section.title + "\n\n";
    if (!section.preface.empty()) page += join(wrap(section.preface, 100), "\n") + "\n\n";
    page += table_of(section);
  }
  if (get_env("NCCL_DIAG_UPDATE_GOLDEN")) write_atomically(kPage, page);
  EXPECT_EQ(read_text(kPage, kMostBytes), page);
}

TEST(Catalogue, HasEachIdOnce) {
  std::set<std::string> ids;
  for (const CatalogueSection& section : all_sections()) {
    for (const FindingType& type : section.types) {
      for (const std::string& id : split(type.ids)) EXPECT_TRUE(ids.insert(id).second) << id;
    }
  }
}

// A mistyped id would throw only when its fault came.
TEST(Catalogue, HasEveryIdThatTheSourceSpellsOut) {
  const std::regex use(
      R"re((?:make_finding\(|cluster_differs\(|\.id =|blame_lost\([^"]*)\s*"(\w+)",)re");
  size_t uses = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(SOURCE_DIR "/src")) {
    if (file.path().extension() != ".cpp") continue;
    const std::string text = read_text(file.path(), kMostBytes);
    if (!contains(text, "Finding") && !contains(text, "Shortfall")) continue;
    for (std::sregex_iterator at(text.begin(), text.end(), use), end; at != end; ++at, ++uses) {
      EXPECT_NO_THROW(finding_type((*at)[1])) << (*at)[1];
    }
  }
  EXPECT_GT(uses, 50);
}

}  // namespace
}  // namespace diag
