#include "bootstrap/bootstrap.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <random>
#include <set>

#include "base/text.hpp"

namespace diag::bootstrap {
namespace {

// In the environment, which other users cannot read, because it holds the token.
constexpr const char* kBootstrapVariable = "NCCL_DIAG_ROLL";

int number_in_env(const char* name, int otherwise) {
  return parse_number<int>(get_env(name).value_or("")).value_or(otherwise);
}

}  // namespace

DIAG_DEFINE_JSON(RankAddress, node, control, pid, labels)
DIAG_DEFINE_JSON(CoordinatorAddress, address, port, token)

std::string node_name() { return get_env("NCCL_DIAG_NODE").value_or(host_name()); }

RankAddress describe_self(const net::Interface& control) {
  RankAddress member{node_name(), control, getpid()};
  for (const auto& [label, variable] :
       {std::pair{"rack", "NCCL_DIAG_RACK"}, std::pair{"block", "NCCL_DIAG_BLOCK"},
        std::pair{"clique", "NCCL_DIAG_CLIQUE"}}) {
    if (const auto value = get_env(variable)) member.labels[label] = *value;
  }
  return member;
}

void open_coordinator_port(Bootstrap& bootstrap, const net::Interface& control) {
  bootstrap.listener = net::listen_on(control.address);
  std::random_device random;
  bootstrap.coordinator_address = {
      control.address, net::port_of(bootstrap.listener), {random(), random(), random(), random()}};
}

std::optional<int> launcher_rank() {
  const int rank = number_in_env("OMPI_COMM_WORLD_RANK", number_in_env("PMIX_RANK", -1));
  if (rank >= 0) return rank;
  if (number_in_env("SLURM_STEP_NUM_TASKS", 1) > 1 || number_in_env("PMI_SIZE", 1) > 1) {
    throw InputError("this launcher offers no PMIx: use Open MPI's mpirun, or srun --mpi=pmix");
  }
  return std::nullopt;
}

std::optional<int> count_usable_gpus(double timeout_s) {
  const auto lines = split(capture({{program_path(), "_gpus"}}, timeout_s).out, "\n");
  return lines.empty() ? std::nullopt : parse_number<int>(lines.back());
}

Bootstrap bootstrap_locally(int ranks) {
  const net::Interface loopback{"lo", INADDR_LOOPBACK, 8};
  Bootstrap bootstrap;
  open_coordinator_port(bootstrap, loopback);
  bootstrap.members.assign(ranks, describe_self(loopback));
  for (int rank = 1; rank < ranks; ++rank) {
    const Json told = {{"rank", rank}, {"invitation", bootstrap.coordinator_address}};
    bootstrap.children.push_back(std::make_unique<Process>(
        Command{{program_path(), "_agent"}, {{kBootstrapVariable, dump(told)}}}));
    bootstrap.members[rank].pid = bootstrap.children.back()->pid();
  }
  return bootstrap;
}

Bootstrap inherited_bootstrap() {
  const Json told = Json::parse(get_env(kBootstrapVariable).value_or("{}"));
  return {told.at("rank").get<int>(), told.at("invitation").get<CoordinatorAddress>()};
}

void tell_namesakes_apart(std::vector<RankAddress>& members) {
  std::map<std::string, std::set<uint32_t>> addresses;
  for (const RankAddress& member : members) addresses[member.node].insert(member.control.address);
  for (RankAddress& member : members) {
    if (addresses[member.node].size() > 1) member.node += "@" + member.control.address_text();
  }
}

}  // namespace diag::bootstrap
