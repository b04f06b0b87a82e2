#include "standin/core/settings.hpp"

#include <strings.h>

#include <algorithm>
#include <fstream>
#include <mutex>

#include "base/text.hpp"
#include "standin/core/config.hpp"

namespace standin {

void load_conf_files() {
  static std::once_flag loaded;
  std::call_once(loaded, [] {
    for (const std::string& path :
         {setting("NCCL_CONF_FILE"), setting("STANDIN_ROOT") + "/etc/nccl.conf"}) {
      std::ifstream file(path);
      for (std::string line; std::getline(file, line);) {
        const size_t equals = line.find('=');
        if (line.starts_with('#') || equals == std::string::npos) continue;
        setenv(line.substr(0, equals).c_str(), line.substr(equals + 1).c_str(), 0);
      }
    }
  });
}

bool is_on(const std::string& feature) {
  const auto is_local = [](const char* level) {
    return setting(level) == "LOC" || setting(level) == "0";
  };
  if (feature.starts_with("NCCL_")) return !setting(feature.c_str()).empty();
  if (feature == "gpudirect") return !is_local("NCCL_NET_GDR_LEVEL");
  if (feature == "p2p") return setting("NCCL_P2P_DISABLE") != "1" && !is_local("NCCL_P2P_LEVEL");
  if (feature == "nvls") return setting("NCCL_NVLS_ENABLE") != "0";
  if (feature == "mnnvl") {
    return setting("NCCL_MNNVL_ENABLE") != "0" && setting("NCCL_CUMEM_ENABLE") != "0";
  }
  if (feature == "tuning_log")
    return setting("NCCL_DEBUG_SUBSYS").find("TUNING") != std::string::npos;
  if (feature == "no_simple") return !is_allowed("NCCL_PROTO", "AllReduce", "Simple");
  if (feature != "ll128") refuse_setting(feature);
  return is_allowed("NCCL_PROTO", "AllReduce", "LL128");
}

// "^" excludes, and without "=" the names are prefixes.
bool passes_hca_filter(const std::string& nic) {
  const std::string text = setting("NCCL_IB_HCA");
  std::string_view filter = text;
  const bool exclude = filter.starts_with('^');
  filter.remove_prefix(exclude);
  const bool exact = filter.starts_with('=');
  filter.remove_prefix(exact);
  for (const std::string& entry : diag::split(filter, ",")) {
    const std::string name = entry.substr(0, entry.find(':'));
    if (exact ? nic == name : nic.starts_with(name)) return !exclude;
  }
  return exclude || filter.empty();
}

bool is_allowed(const char* variable, const std::string& function, const std::string& choice) {
  bool allowed = true;
  for (const std::string& entry : diag::split(setting(variable), ";")) {
    const std::vector<std::string> parts = diag::split(entry, ":");
    if (parts.size() == 2 && strcasecmp(parts[0].c_str(), function.c_str()) != 0) continue;
    const bool listed = std::ranges::any_of(diag::split(parts.back(), "^,"), [&](const auto& one) {
      return strcasecmp(one.c_str(), choice.c_str()) == 0;
    });
    allowed = listed != parts.back().starts_with('^');
  }
  return allowed;
}

}  // namespace standin
