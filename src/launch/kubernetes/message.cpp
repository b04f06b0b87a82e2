#include "launch/kubernetes/message.hpp"

namespace diag::launch {

std::vector<Json> receive_messages(net::Channel& channel, size_t longest_bytes) {
  const auto lines = channel.receive();
  if (channel.unread_bytes() > longest_bytes) throw std::length_error("message too long");
  std::vector<Json> messages;
  for (const std::string& line : lines) {
    if (line.size() > longest_bytes) throw std::length_error("message too long");
    messages.push_back(Json::parse(line, [](int depth, Json::parse_event_t, const Json&) {
      if (depth > 2) throw std::length_error("message too deep");
      return true;
    }));
    if (!messages.back().is_object()) throw std::invalid_argument("not a message");
  }
  return messages;
}

bool has_proof(const Json& message, const std::string& proof) {
  const std::string given = message.value("proof", "");
  if (given.size() != proof.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < proof.size(); ++i) difference |= given[i] ^ proof[i];
  return difference == 0;
}

}  // namespace diag::launch
