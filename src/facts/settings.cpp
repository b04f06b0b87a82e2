#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "facts/facts.hpp"
#include "facts/sysfs.hpp"

namespace diag::facts {
namespace {

constexpr std::array kSettingPrefixes{"NCCL_", "RCCL_", "OFI_NCCL_", "FI_", "HSA_"};

// The only settings whose text is reported. Any other shows its value only if that is a number.
constexpr std::string_view kTextSettings =
    " CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES"
    " FI_PROVIDER FI_LOG_LEVEL FI_EFA_IFACE FI_MR_CACHE_MONITOR FI_CXI_RX_MATCH_MODE"
    " OFI_NCCL_PROTOCOL NCCL_ALGO NCCL_PROTO NCCL_CONF_FILE NCCL_CTA_POLICY NCCL_DEBUG"
    " NCCL_DEBUG_SUBSYS NCCL_GRAPH_FILE NCCL_TOPO_FILE NCCL_HOSTID NCCL_IB_HCA NCCL_IB_PKEY"
    " NCCL_IB_ADDR_FAMILY NCCL_IB_ADDR_RANGE NCCL_LAUNCH_MODE NCCL_NET NCCL_NET_PLUGIN"
    " NCCL_NET_GDR_LEVEL NCCL_NET_MERGE_LEVEL NCCL_NET_FORCE_MERGE NCCL_OOB_NET_IFNAME"
    " NCCL_P2P_LEVEL NCCL_PROFILER_PLUGIN NCCL_ENV_PLUGIN NCCL_SOCKET_FAMILY NCCL_SOCKET_IFNAME"
    " NCCL_TUNER_PLUGIN NCCL_TUNER_CONFIG_PATH NCCL_VERSION NCCL_FASTRAK_IFNAME"
    " NCCL_FASTRAK_CTRL_DEV NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY NCCL_GPUDIRECTTCPX_CTRL_DEV"
    " NCCL_GPUDIRECTTCPX_SOCKET_IFNAME NCCL_GPUDIRECTTCPX_RX_BINDINGS"
    " NCCL_GPUDIRECTTCPX_TX_BINDINGS NCCL_CHECK_MODE NCCL_COMM_ID NCCL_DEBUG_FILE"
    " NCCL_NETDEVS_POLICY NCCL_NET_MERGE_POLICY ";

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
  return std::string(plain ? bare : "(withheld)");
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
