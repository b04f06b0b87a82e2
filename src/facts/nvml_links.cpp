#include <algorithm>

#include "facts/nvml_api.hpp"

namespace diag::facts {
namespace {

std::optional<uint64_t> value_of(const nvmlFieldValue_t& field) {
  if (field.nvmlReturn != NVML_SUCCESS) return std::nullopt;
  switch (field.valueType) {
    case NVML_VALUE_TYPE_UNSIGNED_INT:
      return field.value.uiVal;
    case NVML_VALUE_TYPE_UNSIGNED_LONG:
      return field.value.ulVal;
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
      return field.value.ullVal;
    default:
      return std::nullopt;
  }
}

// One field for links 0 to `links` - 1, in a single call.
std::vector<std::optional<uint64_t>> read_link_field(nvmlDevice_t gpu, unsigned id,
                                                     unsigned links) {
  std::vector<nvmlFieldValue_t> fields(links);
  for (unsigned link = 0; link < links; ++link) fields[link] = {.fieldId = id, .scopeId = link};
  std::vector<std::optional<uint64_t>> values(links);
  if (links > 0 && NVML_TRY(nvmlDeviceGetFieldValues, gpu, links, fields.data()) == NVML_SUCCESS) {
    std::ranges::transform(fields, values.begin(), value_of);
  }
  return values;
}

// Without the count, surplus links are told by their errors.
unsigned count_links(nvmlDevice_t gpu) {
  const auto count = read_link_field(gpu, NVML_FI_DEV_NVLINK_LINK_COUNT, 1)[0];
  return std::min<uint64_t>(count.value_or(NVML_NVLINK_MAX_LINKS), 256);
}

// NVLink 5 has its own counters. The older totals are not used: they read zero on Hopper.
constexpr std::array<std::pair<unsigned, const char*>, 6> kNvlinkCounters{{
    {NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, "nvlink_replays"},
    {NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, "nvlink_recoveries"},
    {NVML_FI_DEV_NVLINK_ERROR_DL_CRC, "nvlink_crc_errors"},
    {NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, "nvlink_receive_errors"},
    {NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS, "nvlink_recoveries"},
    {NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS, "nvlink_failed_recoveries"},
}};

// A field of the health mask, and its values that are faults. In the first four 1 is bad, and in
// the others it is good.
struct HealthField {
  unsigned shift;
  unsigned bits;
  unsigned first_bad;
  std::vector<const char*> faults;  // for that value and those after it
};

std::vector<std::string> fabric_faults(uint32_t mask) {
#define HEALTH_FIELD(name, bad)                                                       \
  NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_##name, NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_##name, \
      NVML_GPU_FABRIC_HEALTH_MASK_##name##_##bad
  const std::vector<HealthField> fields = {
      {HEALTH_FIELD(DEGRADED_BW, TRUE), {"degraded_bandwidth"}},
      {HEALTH_FIELD(ROUTE_RECOVERY, TRUE), {"route_recovery"}},
      {HEALTH_FIELD(ROUTE_UNHEALTHY, TRUE), {"route_unhealthy"}},
      {HEALTH_FIELD(ACCESS_TIMEOUT_RECOVERY, TRUE), {"access_timeout_recovery"}},
      {HEALTH_FIELD(INCORRECT_CONFIGURATION, INCORRECT_SYSGUID),
       {"incorrect_system_guid", "incorrect_chassis_serial", "no_partition", "insufficient_nvlinks",
        "incompatible_gpu_firmware", "invalid_location", "gpu_state_invalid"}},
      {HEALTH_FIELD(PARTITION_ASSIGNED, FALSE), {"partition_not_assigned"}},
      {HEALTH_FIELD(GFM_STATE, DISCONNECTED), {"fabric_manager_disconnected"}},
  };
#undef HEALTH_FIELD
  std::vector<std::string> faults;
  for (const HealthField& field : fields) {
    const unsigned value = mask >> field.shift & field.bits;
    if (value >= field.first_bad && value - field.first_bad < field.faults.size()) {
      faults.emplace_back(field.faults[value - field.first_bad]);
    }
  }
  return faults;
}

template <class Info>
Fabric describe_fabric(const Info& info) {
  constexpr std::array kStates{"not_supported", "not_started", "in_progress", "completed"};
  Fabric fabric{.state = info.state < kStates.size() ? kStates.at(info.state) : "unknown"};
  if (info.state != NVML_GPU_FABRIC_STATE_COMPLETED) return fabric;
  fabric.status = info.status == NVML_SUCCESS ? "success" : nvml_error_text(info.status);
  // A zero UUID means that NVLink ends at the node.
  if (std::ranges::any_of(info.clusterUuid, [](unsigned char byte) { return byte != 0; })) {
    fabric.cluster_uuid = fmt::format("{:02x}", fmt::join(info.clusterUuid, ""));
    fabric.clique_id = info.cliqueId;
  }
  return fabric;
}

std::string p2p_between(nvmlDevice_t gpu, nvmlDevice_t peer) {
  if (gpu == peer) return "self";
  constexpr std::array kRefusals{"ok",
                                 "chipset_not_supported",
                                 "gpu_not_supported",
                                 "topology_not_supported",
                                 "disabled_by_registry_key",
                                 "not_supported"};
  nvmlGpuP2PStatus_t status = NVML_P2P_STATUS_UNKNOWN;
  for (const auto access : {NVML_P2P_CAPS_INDEX_READ, NVML_P2P_CAPS_INDEX_WRITE}) {
    // An error is not thrown, since it may be the peer's.
    if (NVML_TRY(nvmlDeviceGetP2PStatus, gpu, peer, access, &status) != NVML_SUCCESS ||
        static_cast<size_t>(status) >= kRefusals.size()) {
      return "unknown";
    }
    if (status != NVML_P2P_STATUS_OK) return kRefusals.at(status);
  }
  const auto result =
      NVML_TRY(nvmlDeviceGetP2PStatus, gpu, peer, NVML_P2P_CAPS_INDEX_NVLINK, &status);
  if (result != NVML_SUCCESS) return "unknown";
  return status == NVML_P2P_STATUS_OK ? "nvlink" : "pcie";
}

}  // namespace

void read_gpu_nvlinks(const NvmlGpu& device, Gpu& gpu) {
  const unsigned count = count_links(device.handle);
  // From Hopper on NCCL trusts this field, and before it the function.
  const auto states = read_link_field(device.handle, NVML_FI_DEV_NVLINK_GET_STATE, count);
  const auto mbytes = read_link_field(device.handle, NVML_FI_DEV_NVLINK_GET_SPEED, count);
  const auto common = read_link_field(device.handle, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 1)[0];
  Nvlinks links;
  for (unsigned link = 0; link < count; ++link) {
    // An idle link sleeps, and is sound.
    const uint64_t stated = states[link].value_or(NVML_NVLINK_STATE_INACTIVE);
    const bool usable = stated == NVML_NVLINK_STATE_ACTIVE || stated == NVML_NVLINK_STATE_SLEEP;
    nvmlEnableState_t state = usable ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
    const auto result = states[link]
                            ? NVML_SUCCESS
                            : NVML_TRY(nvmlDeviceGetNvLinkState, device.handle, link, &state);
    if (result == NVML_ERROR_INVALID_ARGUMENT || result == NVML_ERROR_NOT_SUPPORTED) continue;
    if (result != NVML_SUCCESS) {
      links.unread.push_back(link);
      if (links.unread.size() == count) throw NvmlError("nvmlDeviceGetNvLinkState", result);
    } else if (state == NVML_FEATURE_DISABLED) {
      links.down.push_back(link);
    } else {
      ++links.active;
      if (const uint64_t speed = mbytes[link].value_or(common.value_or(0)); speed > 0) {
        links.link_gbyte = std::min(links.link_gbyte.value_or(speed / 1e3), speed / 1e3);
      }
      nvmlIntNvLinkDeviceType_t remote{};
      if (NVML_TRY(nvmlDeviceGetNvLinkRemoteDeviceType, device.handle, link, &remote) ==
          NVML_SUCCESS) {
        links.to_switch = links.to_switch.value_or(0) + (remote == NVML_NVLINK_DEVICE_TYPE_SWITCH);
      }
    }
  }
  gpu.nvlinks = links;
}

void read_gpu_nvlink_errors(const NvmlGpu& device, Gpu& gpu) {
  const unsigned count = count_links(device.handle);
  bool any = false;
  for (const auto& [field, name] : kNvlinkCounters) {
    for (const auto& value : read_link_field(device.handle, field, count)) {
      if (value) note_counter(gpu, name, *value);
      any = any || value.has_value();
    }
  }
  if (!any && count > 0) throw NvmlError("nvmlDeviceGetFieldValues", NVML_ERROR_NOT_SUPPORTED);
}

void read_gpu_fabric(const NvmlGpu& device, Gpu& gpu) {
  // The header's unnumbered type moves from release to release, so version 2 is named.
  using Query = nvmlReturn_t(nvmlDevice_t, nvmlGpuFabricInfo_v2_t*);
  nvmlGpuFabricInfo_v2_t info{.version = nvmlGpuFabricInfo_v2};
  const auto result = nvml_call<Query>("nvmlDeviceGetGpuFabricInfoV", device.handle, &info);
  if (result == NVML_ERROR_NOT_SUPPORTED) {
    gpu.fabric = Fabric{.state = "not_supported"};
  } else if (result == NVML_ERROR_FUNCTION_NOT_FOUND) {  // before r545
    using OldQuery = nvmlReturn_t(nvmlDevice_t, nvmlGpuFabricInfo_t*);
    const char* name = "nvmlDeviceGetGpuFabricInfo";
    nvmlGpuFabricInfo_t old{};
    nvml_check(name, nvml_call<OldQuery>(name, device.handle, &old));
    gpu.fabric = describe_fabric(old);
  } else {
    nvml_check("nvmlDeviceGetGpuFabricInfoV", result);
    gpu.fabric = describe_fabric(info);
    if (info.state == NVML_GPU_FABRIC_STATE_COMPLETED) {
      gpu.fabric->health_mask = info.healthMask;
      gpu.fabric->faults = fabric_faults(info.healthMask);
    }
  }
  if (gpu.fabric->cluster_uuid && gpu.fabric->status == "success") {
    gpu.clique = fmt::format("{}.{}", *gpu.fabric->cluster_uuid, *gpu.fabric->clique_id);
  }
}

void read_gpu_p2p(const NvmlGpu& device, Gpu& gpu) {
  for (nvmlDevice_t peer : device.all) gpu.p2p.push_back(p2p_between(device.handle, peer));
}

}  // namespace diag::facts
