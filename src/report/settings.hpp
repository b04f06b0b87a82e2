#pragma once

#include "report/node.hpp"

// What a node's NCCL settings, from its environment and nccl.conf, mean for its traffic.
namespace diag {

// Empty if it is unset or blank.
std::optional<std::string> setting_of(const Node& node, const std::string& name);
// As NCCL reads a number: in any base, and up to the first other character.
std::optional<int64_t> number_setting_of(const Node& node, const std::string& name);
// "NAME=value" for each of them that is set.
std::vector<std::string> settings_among(const Node& node, const std::vector<std::string>& names);

enum class NcclFeature { kPeerToPeer, kMultiNodeNvlink, kRdma, kGpuDirect, kWindows };
DIAG_NAME_ENUM(NcclFeature, "NVLink and peer access", "NVLink between nodes", "RDMA",
               "GPUDirect RDMA", "window registration")

// "NAME=value" of a setting that turns the feature off.
std::optional<std::string> setting_against(const Node& node, NcclFeature feature);

// Whether a value of NCCL_ALGO or NCCL_PROTO lets a function such as "broadcast" use the choice.
bool list_allows(std::string_view list, const char* function, const char* choice);

}  // namespace diag
