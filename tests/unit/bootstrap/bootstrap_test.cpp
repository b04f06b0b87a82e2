#include "bootstrap/bootstrap.hpp"

#include "support/support.hpp"

namespace diag::bootstrap {
namespace {

TEST(Bootstrap, KeepsTwoMachinesOfOneNameApart) {
  std::vector<RankAddress> members = {
      {"x", {"", 1}}, {"x", {"", 2}}, {"y", {"", 3}}, {"y", {"", 3}}};
  tell_namesakes_apart(members);
  EXPECT_EQ(members[1].node, "x@0.0.0.2");
  EXPECT_EQ(members[3].node, "y");
}

}  // namespace
}  // namespace diag::bootstrap
