#pragma once

#include <functional>
#include <set>
#include <string>

// The state of this process's network, which outlives its communicators.
namespace standin {

// NVIDIA's library runs beside the stand-in, and it chooses the NICs, refuses settings and logs.
void defer_to_real_nccl(std::function<std::set<std::string>()> connected_nics);
bool is_beside_real_nccl();

// A network plugin starts with a process's first communicator, and may end with its last.
void open_network(int version);
void close_network(int version);

}  // namespace standin
