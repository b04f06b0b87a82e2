#include "launch/host_check.hpp"
#include "launch/hosts.hpp"
#include "launch/merge.hpp"
#include "support/support.hpp"

namespace diag::launch {
namespace {

std::string spelled(const std::vector<HostEntry>& hosts) {
  std::string text;
  for (const HostEntry& host : hosts)
    text += fmt::format("{}/{} ", host.name, host.slots.value_or(0));
  return text;
}

std::string hosts_in(const std::string& contents) {
  const test::TempDir folder;
  return spelled(read_hostfile(folder.write("hosts", contents)));
}

TEST(Hostfile, ReadsTheSameHoweverItWasTyped) {
  for (const char* text : {"a slots=2\nb\n", "\xef\xbb\xbf# GPUs\r\n\r\n a\tslots = 2 # two\r\nb",
                           "a:2\rb\r", "a\nb\na\n", "a slots=2 max_slots=4\nb\n"}) {
    EXPECT_EQ(hosts_in(text), "a/2 b/0 ") << text;
  }
  EXPECT_EQ(spelled(parse_host_list("a:2, b,")), "a/2 b/0 ");
}

TEST(Hostfile, NamesTheLineThatItCannotUse) {
  for (const char* line : {"b c", "b slots=0", "-oProxyCommand=x", "b;id", "node[1-4]"}) {
    EXPECT_THAT([&] { hosts_in(std::string("a\n") + line); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr("line 2")));
  }
  EXPECT_THROW(hosts_in("# nothing\n"), InputError);
}

TEST(CommonSubnet, PassesOverAnAddressThatRepeatsOnEveryHost) {
  const auto host = [](uint32_t number) {
    return HostStatus{.interfaces = {{"bridge0", 0xac110001, 16},
                                     {"rail0", 0x0a010000 + number, 24},
                                     {"eth0", 0x0a000000 + number, 24}}};
  };
  EXPECT_EQ(common_subnet({host(1), host(2)}, {"rail0"}), "10.0.0.0/24");
}

TEST(ContinueReport, KeepsRankNumbersAndWhatWasFoundOnNodesThatLeft) {
  Report first{.findings = {{.id = "gone", .scope = Scope::kNode, .suspects = {{"a"}}},
                            {.id = "slow", .scope = Scope::kRank, .suspects = {{"b", 1}}}},
               .nodes = {{"a"}, {"b"}},
               .ranks = {{0, "a", {}, 0}, {1, "b", {}, 0}},
               .measurements = {{.ranks = {0, 1}}}};
  Report second{.run = {.finished = true},
                .findings = {{.id = "slow", .scope = Scope::kRank, .suspects = {{"b", 0}}}},
                .nodes = {{"b"}},
                .ranks = {{0, "b", {}, 0}},
                .measurements = {{.ranks = {0}}}};
  const Report merged = continue_report(first, second);
  ASSERT_EQ(merged.findings.size(), 2);
  EXPECT_EQ(merged.findings[0].id, "gone");
  EXPECT_EQ(merged.findings[1].suspects[0].rank, 1);
  ASSERT_EQ(merged.measurements.size(), 2);
  EXPECT_THAT(merged.measurements[1].ranks, testing::ElementsAre(1));
  EXPECT_EQ(merged.nodes.size(), 2);
}

}  // namespace
}  // namespace diag::launch
