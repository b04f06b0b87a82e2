#include "launch/hosts.hpp"

#include "base/text.hpp"

namespace diag::launch {
namespace {

constexpr size_t kHostfileLimitBytes = size_t{16} << 20;
constexpr int kMostSlots = 1024;

int parse_slots(const std::string& text, const std::string& where) {
  const auto slots = parse_number<int>(text);
  if (slots > 0 && slots <= kMostSlots) return *slots;
  throw InputError(
      fmt::format("{}: '{}' is not a number of slots from 1 to {}", where, text, kMostSlots));
}

HostEntry parse_host(const std::string& entry, const std::string& where) {
  const size_t colon = entry.find(':');
  HostEntry host{entry.substr(0, colon)};
  // The name becomes an argument of ssh, so it must not look like an option or a command.
  const bool plain = std::ranges::all_of(host.name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(".-_@", std::string(1, static_cast<char>(letter)));
  });
  if (host.name.empty() || host.name.size() > 253 || host.name[0] == '-' || !plain) {
    throw InputError(fmt::format(
        "{}: '{}' is not a host name{}", where, entry.substr(0, 80),
        contains(entry, "[") ? " (expand a range with `scontrol show hostnames`)" : ""));
  }
  if (colon != std::string::npos) host.slots = parse_slots(entry.substr(colon + 1), where);
  return host;
}

std::vector<HostEntry> merged(const std::vector<HostEntry>& listed, const std::string& source) {
  if (listed.empty()) throw InputError(source + " names no host");
  std::vector<HostEntry> hosts;
  std::map<std::string, size_t> positions;
  for (const HostEntry& host : listed) {
    const auto [entry, added] = positions.emplace(host.name, hosts.size());
    if (added) {
      hosts.push_back(host);
    } else {
      auto& slots = hosts[entry->second].slots;
      slots = slots.value_or(1) + host.slots.value_or(1);
    }
  }
  return hosts;
}

HostEntry parse_hostfile_line(std::string line, const std::string& where) {
  // People write "slots = 8" too.
  for (const char* spaced : {" =", "\t=", "= ", "=\t"}) {
    for (size_t at = 0; (at = line.find(spaced)) != std::string::npos;) line.replace(at, 2, "=");
  }
  const auto words = split(line);
  HostEntry host = parse_host(words[0], where);
  for (size_t i = 1; i < words.size(); ++i) {
    const auto parts = split(words[i], "=");
    const std::string key = parts.size() == 2 ? parts[0] : "";
    if (key == "slots") {
      host.slots = parse_slots(parts[1], where);
    } else if (key != "max_slots" && key != "max-slots") {
      throw InputError(
          fmt::format("{}: cannot use '{}': write one host a line, and perhaps slots=N", where,
                      words[i].substr(0, 80)));
    }
  }
  return host;
}

}  // namespace

std::vector<HostEntry> parse_host_list(const std::string& list) {
  std::vector<HostEntry> hosts;
  for (const std::string& entry : split(list, ", \t\r\n")) {
    hosts.push_back(parse_host(entry, "--hosts"));
  }
  return merged(hosts, "--hosts");
}

std::vector<HostEntry> read_hostfile(const std::string& path) {
  std::string text = read_text(path, kHostfileLimitBytes) + "\n";
  if (text.find('\n') + 1 == text.size()) std::ranges::replace(text, '\r', '\n');
  std::vector<HostEntry> hosts;
  int number = 0;
  for (const std::string& line : take_lines(text)) {
    const std::string where = fmt::format("{}, line {}", path, ++number);
    const std::string content(trim(line.substr(0, line.find('#'))));
    if (content.size() > 1024) throw InputError(where + " is longer than 1,024 characters");
    if (!content.empty()) hosts.push_back(parse_hostfile_line(content, where));
  }
  return merged(hosts, path);
}

}  // namespace diag::launch
