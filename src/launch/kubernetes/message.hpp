#pragma once

#include "base/json.hpp"
#include "net/channel.hpp"

// One JSON object a line.
//   a pod to pod 0      {proof, index, pod, node}, then {start, exit} and {terminated}
//   pod 0 to a pod      {proof} or {proof, refused}, then {start, daemon, arguments} and {}
//   mpirun's agent      {host, daemon, arguments}, answered with {exit} or {exit, error}
namespace diag::launch {

inline constexpr size_t kLongestGreetingBytes = 2048;
// A daemon's command line lists every host.
inline constexpr size_t kLongestMessageBytes = 4 << 20;

// What has arrived. Throws std::exception for anything too long, or that is not such an object.
std::vector<Json> receive_messages(net::Channel& channel, size_t longest_bytes);

// Takes the same time wherever the two differ.
bool has_proof(const Json& message, const std::string& proof);

}  // namespace diag::launch
