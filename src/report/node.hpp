#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"

// A node's facts. One that could not be read is an empty optional, with its reason in `unknown`.
namespace diag {

using Reasons = std::map<std::string, std::string>;

struct Gpu {
  std::string pci;
  std::optional<std::string> model;
  std::optional<int> numa_node;
  std::vector<std::string> nearest_nics;
  std::optional<std::string> clique;  // shared by the GPUs of one multi-node NVLink domain
  Reasons unknown;
};

struct RdmaDevice {
  std::string name;
  std::optional<std::string> pci;
  std::optional<int> numa_node;
  std::optional<std::string> firmware;
  std::optional<double> rate_gbit;  // of its active ports together
  Reasons unknown;
};

struct Node {
  std::string name;
  std::map<std::string, std::string> labels;  // "rack", "block" and "clique", where given
  std::vector<Gpu> gpus;
  std::vector<RdmaDevice> rdma;
  std::optional<std::string> driver;
  std::map<std::string, std::string> settings;  // effective NCCL settings, from an allow-list
  Reasons unknown;
};

DIAG_DECLARE_JSON(Gpu);
DIAG_DECLARE_JSON(RdmaDevice);
DIAG_DECLARE_JSON(Node);

}  // namespace diag
