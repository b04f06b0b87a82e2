#include "bootstrap/bootstrap.hpp"

#include <unistd.h>

#include <random>
#include <set>

#include "base/text.hpp"

namespace diag::bootstrap {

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

void tell_namesakes_apart(std::vector<RankAddress>& members) {
  std::map<std::string, std::set<uint32_t>> addresses;
  for (const RankAddress& member : members) addresses[member.node].insert(member.control.address);
  for (RankAddress& member : members) {
    if (addresses[member.node].size() > 1) member.node += "@" + member.control.address_text();
  }
}

}  // namespace diag::bootstrap
