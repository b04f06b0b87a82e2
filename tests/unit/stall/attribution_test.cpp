#include "stall/process_failures.hpp"
#include "support/support.hpp"

namespace diag::stall {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

worker::Reply stuck_in(worker::Phase phase, worker::Outcome outcome = worker::Outcome::kStalled) {
  return {.outcome = outcome, .progress = {phase, 7, false, 3.5}};
}

worker::Reply error_of(backend::ErrorKind kind, const std::string& text = "") {
  worker::Reply reply = stuck_in(worker::Phase::kOperation, worker::Outcome::kError);
  reply.error_kind = kind;
  reply.error = text;
  return reply;
}

const worker::Reply kWaiting = error_of(backend::ErrorKind::kTimeout);
const worker::Reply kCrashed{.outcome = worker::Outcome::kDied, .error = "signal 11"};
const worker::Reply kKilled{.outcome = worker::Outcome::kDied, .error = "signal 9", .killed = true};

// Rank i is on node "n<i>", and spoke at time i.
Attribution attribute_replies(const std::vector<worker::Reply>& replies) {
  std::vector<RankStatus> all;
  for (const worker::Reply& reply : replies) {
    const int rank = static_cast<int>(all.size());
    all.push_back({rank, fmt::format("n{}", rank), static_cast<double>(rank), reply});
  }
  return attribute(all, "all_reduce of 8 MiB", 3);
}

TEST(Attribution, BlamesTheRankThatWaitedForNobody) {
  const auto found = attribute_replies({kWaiting, stuck_in(worker::Phase::kFill), kWaiting});
  EXPECT_THAT(found.culprits, ElementsAre(1));
  EXPECT_EQ(found.evidence["waited_for"], Json({1}));
  EXPECT_EQ(found.evidence["waiting"][1]["node"], "n2");
  EXPECT_EQ(found.error, "rank 0 on n0 waited 3.5 s in all_reduce of 8 MiB (operation)");
}

TEST(Attribution, BlamesTheRankThatNeverEnteredTheOperation) {
  worker::Reply inside = stuck_in(worker::Phase::kOperation);
  inside.progress.in_call = true;
  EXPECT_THAT(attribute_replies({kWaiting, kWaiting, inside}).culprits, ElementsAre(2));
  // At first use that call connects, and so waits for the others.
  inside.progress.phase = worker::Phase::kFirstUse;
  EXPECT_THAT(attribute_replies({kWaiting, kWaiting, inside}).culprits, IsEmpty());
}

TEST(Attribution, BlamesNobodyWhenEveryoneEntered) {
  const auto found = attribute_replies({kWaiting, kWaiting, stuck_in(worker::Phase::kConnect)});
  EXPECT_THAT(found.culprits, IsEmpty());
  EXPECT_EQ(found.kind, Kind::kUnreachable);
}

TEST(Attribution, KeepsTheFirstErrorAndNotItsEchoes) {
  const auto found =
      attribute_replies({kWaiting, error_of(backend::ErrorKind::kCommunication, "first"),
                         error_of(backend::ErrorKind::kCommunication, "echo")});
  EXPECT_EQ(found.error, "first");
  EXPECT_THAT(found.culprits, IsEmpty());
}

TEST(Attribution, TakesACrashBesideAKillForItsEcho) {
  EXPECT_THAT(attribute_replies({kCrashed, kKilled, error_of(backend::ErrorKind::kDevice), kKilled})
                  .culprits,
              ElementsAre(1, 3));
  EXPECT_THAT(attribute_replies({kCrashed, kWaiting}).culprits, ElementsAre(0));
}

TEST(Attribution, BlamesNoMachineForACrashOnMostOfThem) {
  const auto found = attribute_replies({kCrashed, kCrashed, kWaiting});
  EXPECT_THAT(found.culprits, IsEmpty());
  EXPECT_EQ(found.kind, Kind::kCrash);
}

// Three nodes, a to c, of two ranks each.
std::vector<Finding> findings_after(const std::vector<std::pair<int, worker::Reply>>& faults) {
  std::vector<Rank> ranks(6);
  for (int i = 0; i < 6; ++i) ranks[i] = {i, std::string(1, static_cast<char>('a' + i / 2))};
  ProcessFailures log;
  for (const auto& [rank, reply] : faults) log.add({rank, ranks[rank].node, 0, reply});
  return log.findings(topology::Topology({}, ranks, BackendKind::kNccl), ranks);
}

const worker::Reply kSilent{.outcome = worker::Outcome::kLost, .error = std::string(kSilence)};

TEST(ProcessFailures, MakesOneFindingOfAHostThatDiedPieceByPiece) {
  const auto findings = findings_after({{2, kKilled}, {3, kSilent}, {2, kSilent}});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].kind, Kind::kLost);
  EXPECT_EQ(findings[0].scope, Scope::kNode);
  EXPECT_THAT(findings[0].suspects, ElementsAre(Suspect{"b"}));
}

TEST(ProcessFailures, BlamesTheManagementNetworkWhenEveryoneElseFallsSilent) {
  const auto findings = findings_after({{2, kSilent}, {3, kSilent}, {4, kSilent}, {5, kSilent}});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].suspects, IsEmpty());
  EXPECT_EQ(remedy_of(findings[0]), Remedy::kFixFabric);
}

TEST(ProcessFailures, KeepsAnEarlierCrashThroughAnOutage) {
  EXPECT_EQ(
      findings_after({{0, kKilled}, {2, kSilent}, {3, kSilent}, {4, kSilent}, {5, kSilent}}).size(),
      2);
}

TEST(ProcessFailures, DrainsNoNodeWhoseRanksWereTerminated) {
  const worker::Reply terminated = lost_reply(kTermination);
  const auto findings = findings_after({{2, terminated}, {3, terminated}});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(remedy_of(findings[0]), Remedy::kRerun);
}

TEST(ProcessFailures, DrainsNoNodeForAnErrorThatAllShare) {
  const worker::Reply typo = error_of(backend::ErrorKind::kSetup, "no interface eht0");
  const auto findings = findings_after({{0, typo}, {2, typo}, {4, typo}});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_FALSE(blames_node(findings[0]));
  EXPECT_THAT(findings[0].summary, HasSubstr("eht0"));
}

}  // namespace
}  // namespace diag::stall
