#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "facts/facts.hpp"
#include "facts/known_settings.hpp"
#include "facts/sysfs.hpp"

namespace diag::facts {
namespace {

constexpr std::array kSettingPrefixes{"NCCL_", "RCCL_", "OFI_NCCL_", "FI_", "HSA_"};

constexpr std::array kSecretWords{"TOKEN", "KEY", "SECRET", "PASS", "PWD", "CRED", "AUTH", "_PIN"};

bool is_plain_number(std::string_view value) {
  if (value.starts_with("0x")) {
    return value.size() <= 10 &&
           value.find_first_not_of("0123456789abcdefABCDEF", 2) == std::string_view::npos;
  }
  return value.size() <= 12 && parse_number<double>(value);
}

std::optional<std::string> reportable_value(const std::string& name, const std::string& value) {
  if (name.empty() || name.find_first_of(" \t") != std::string::npos) return std::nullopt;
  if (contains(kTextSettings, " " + name + " ")) return value.substr(0, 1023);
  const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
  const auto holds = [&](const char* word) { return strcasestr(name.c_str(), word) != nullptr; };
  // Kubernetes makes NCCL_DIAG_* variables of a service named nccl-diag.
  if (!std::ranges::any_of(kSettingPrefixes, begins) || begins("NCCL_DIAG_") ||
      std::ranges::any_of(kSecretWords, holds)) {
    return std::nullopt;
  }
  const std::string_view bare = trim(value);
  const bool plain = bare.empty() || is_plain_number(bare) || bare == "true" || bare == "false";
  const bool shown = plain && (bare.empty() || contains(kNumberSettings, " " + name + " "));
  return std::string(shown ? bare : "(withheld)");
}

// As NCCL reads it: nothing is trimmed or unquoted, and the first value of a name stands.
void add_conf_file(const Path& file, Environment& variables) {
  for (const std::string& line : split(read_bytes(file).value_or(""), "\n")) {
    const size_t equals = line.find('=');
    if (equals == std::string::npos) continue;
    variables.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
}

// NCCL asks the user database, not HOME.
std::optional<Path> user_conf_file() {
  if (const auto named = get_env("NCCL_CONF_FILE")) return std::filesystem::absolute(*named);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return Path(found->pw_dir) / ".nccl.conf";
}

}  // namespace

std::map<std::string, std::string> effective_settings(const std::string& root) {
  Environment variables = current_environment();
  if (const auto file = user_conf_file()) add_conf_file(root / file->relative_path(), variables);
  add_conf_file(Path(root) / "etc/nccl.conf", variables);
  std::map<std::string, std::string> settings;
  for (const auto& [name, value] : variables) {
    if (const auto shown = reportable_value(name, value)) settings[name] = *shown;
  }
  return settings;
}

std::map<std::string, std::string> settings_of_this_process(const std::string& root) {
  auto settings = effective_settings("/");
  settings.merge(effective_settings(root));
  return settings;
}

}  // namespace diag::facts
