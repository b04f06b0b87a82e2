#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// The machine that the environment describes. Read afresh at each use.
namespace standin {

std::string setting(const char* name, const std::string& otherwise = "");
double number_setting(const char* name, double otherwise);
std::string node_name();
int gpu_count();
bool is_on(const std::string& feature);

// The node's RDMA devices that NCCL_IB_HCA lets through.
std::vector<std::string> usable_nics();
// From now on this process has no RDMA.
void lose_network_plugin();

// What a fault's conditions are tested against.
struct Situation {
  int gpu = -1;
  int version = 0;
  std::string nic;              // empty unless traffic leaves the node through one
  std::set<std::string> peers;  // the other nodes involved
  std::optional<uint64_t> bytes;
};

struct Fault {
  std::string kind;
  std::map<std::string, std::string> keys;
  std::string text(const std::string& key, const std::string& otherwise = "") const;
  double number(const std::string& key, double otherwise) const;
};

std::vector<Fault> faults_of(const std::string& kind, const Situation& situation);
std::optional<Fault> fault_of(const std::string& kind, const Situation& situation = {});

std::string version_text(int version);
[[noreturn]] void hang();

}  // namespace standin
