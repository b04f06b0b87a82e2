#include "report/settings.hpp"

#include <strings.h>

#include <algorithm>

#include "base/text.hpp"

namespace diag {
namespace {

bool same_word(const std::string& a, const char* b) { return strcasecmp(a.c_str(), b) == 0; }

enum class OffWhen { kZero, kNotZero, kLocal, kSocket };

struct FeatureSwitch {
  NcclFeature feature;
  const char* name;
  OffWhen off;
};

constexpr auto kFeatureSwitches = std::to_array<FeatureSwitch>({
    {NcclFeature::kPeerToPeer, "NCCL_P2P_DISABLE", OffWhen::kNotZero},
    {NcclFeature::kPeerToPeer, "NCCL_P2P_LEVEL", OffWhen::kLocal},
    {NcclFeature::kMultiNodeNvlink, "NCCL_MNNVL_ENABLE", OffWhen::kZero},
    {NcclFeature::kMultiNodeNvlink, "NCCL_CUMEM_ENABLE", OffWhen::kZero},
    {NcclFeature::kMultiNodeNvlink, "NCCL_P2P_DISABLE", OffWhen::kNotZero},
    {NcclFeature::kMultiNodeNvlink, "NCCL_P2P_LEVEL", OffWhen::kLocal},
    {NcclFeature::kRdma, "NCCL_IB_DISABLE", OffWhen::kNotZero},
    {NcclFeature::kRdma, "NCCL_NET", OffWhen::kSocket},
    {NcclFeature::kGpuDirect, "NCCL_NET_GDR_LEVEL", OffWhen::kLocal},
    {NcclFeature::kGpuDirect, "NCCL_NET_GDR_READ", OffWhen::kZero},
    {NcclFeature::kWindows, "NCCL_WIN_ENABLE", OffWhen::kZero},
    {NcclFeature::kWindows, "NCCL_CUMEM_ENABLE", OffWhen::kZero},
    {NcclFeature::kWindows, "NCCL_P2P_DISABLE", OffWhen::kNotZero},
    {NcclFeature::kWindows, "NCCL_P2P_LEVEL", OffWhen::kLocal},
});

bool is_off(const Node& node, const FeatureSwitch& one) {
  const auto value = setting_of(node, one.name);
  if (!value) return false;
  if (one.off == OffWhen::kLocal) return same_word(*value, "LOC") || *value == "0";
  if (one.off == OffWhen::kSocket) return same_word(*value, "Socket");
  return (number_setting_of(node, one.name) == 0) == (one.off == OffWhen::kZero);
}

}  // namespace

std::optional<std::string> setting_of(const Node& node, const std::string& name) {
  const auto found = node.settings.find(name);
  if (found == node.settings.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

std::optional<int64_t> number_setting_of(const Node& node, const std::string& name) {
  const auto text = setting_of(node, name);
  if (!text) return std::nullopt;
  return std::strtoll(text->c_str(), nullptr, 0);
}

std::vector<std::string> settings_among(const Node& node, const std::vector<std::string>& names) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    if (const auto value = setting_of(node, name)) found.push_back(name + "=" + *value);
  }
  return found;
}

std::optional<std::string> setting_against(const Node& node, NcclFeature feature) {
  for (const FeatureSwitch& one : kFeatureSwitches) {
    if (one.feature == feature && is_off(node, one)) return settings_among(node, {one.name})[0];
  }
  return std::nullopt;
}

// "ring,tree;broadcast:^nvls": each entry overrules those before it, and "^" inverts its list.
bool list_allows(std::string_view list, const char* function, const char* choice) {
  bool allowed = true;
  for (const std::string& entry : split(list, ";")) {
    const auto parts = split(entry, ":");
    if (parts.empty() || (parts.size() > 1 && !same_word(parts[0], function))) continue;
    const bool listed = std::ranges::any_of(
        split(parts.back(), "^,"), [&](const auto& one) { return same_word(one, choice); });
    allowed = listed != parts.back().starts_with('^');
  }
  return allowed;
}

}  // namespace diag
