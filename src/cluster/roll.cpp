#include "cluster/roll.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <random>
#include <set>

#include "base/text.hpp"

namespace diag {
namespace {

// In the environment, which other users cannot read, because it holds the token.
constexpr const char* kRollVariable = "NCCL_DIAG_ROLL";

int number_in_env(const char* name, int otherwise) {
  return parse_number<int>(get_env(name).value_or("")).value_or(otherwise);
}

}  // namespace

DIAG_DEFINE_JSON(Attendee, node, control, pid, labels)
DIAG_DEFINE_JSON(Invitation, address, port, token)

std::string node_name() { return get_env("NCCL_DIAG_NODE").value_or(host_name()); }

Attendee describe_self(const Interface& control) {
  Attendee member{node_name(), control, getpid()};
  for (const auto& [label, variable] :
       {std::pair{"rack", "NCCL_DIAG_RACK"}, std::pair{"block", "NCCL_DIAG_BLOCK"},
        std::pair{"clique", "NCCL_DIAG_CLIQUE"}}) {
    if (const auto value = get_env(variable)) member.labels[label] = *value;
  }
  return member;
}

void invite(Roll& roll, const Interface& control) {
  roll.listener = listen_on(control.address);
  std::random_device random;
  roll.invitation = {
      control.address, port_of(roll.listener), {random(), random(), random(), random()}};
}

std::optional<int> launcher_rank() {
  const int rank = number_in_env("OMPI_COMM_WORLD_RANK", number_in_env("PMIX_RANK", -1));
  if (rank >= 0) return rank;
  if (number_in_env("SLURM_STEP_NUM_TASKS", 1) > 1 || number_in_env("PMI_SIZE", 1) > 1) {
    throw InputError("this launcher offers no PMIx: use Open MPI's mpirun, or srun --mpi=pmix");
  }
  return std::nullopt;
}

Roll call_roll_locally(int ranks) {
  const Interface loopback{"lo", INADDR_LOOPBACK, 8};
  Roll roll;
  invite(roll, loopback);
  roll.members.assign(ranks, describe_self(loopback));
  for (int rank = 1; rank < ranks; ++rank) {
    const Json told = {{"rank", rank}, {"invitation", roll.invitation}};
    roll.children.push_back(std::make_unique<Process>(
        Command{{program_path(), "_agent"}, {{kRollVariable, dump(told)}}}));
    roll.members[rank].pid = roll.children.back()->pid();
  }
  return roll;
}

Roll inherited_roll() {
  const Json told = Json::parse(get_env(kRollVariable).value_or("{}"));
  return {told.at("rank").get<int>(), told.at("invitation").get<Invitation>()};
}

void tell_namesakes_apart(std::vector<Attendee>& members) {
  std::map<std::string, std::set<uint32_t>> addresses;
  for (const Attendee& member : members) addresses[member.node].insert(member.control.address);
  for (Attendee& member : members) {
    if (addresses[member.node].size() > 1) member.node += "@" + member.control.address_text();
  }
}

}  // namespace diag
