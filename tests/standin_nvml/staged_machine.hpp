#pragma once

#include "standin_nvml/sysfs_tree.hpp"
#include "support/support.hpp"

namespace diag::test {

inline const std::string kNvmlStandinFolder = BINARY_DIR "/tests/standin_nvml/lib";

// Sets a variable of this process until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> earlier_;
};

// A healthy node of the shape `numa` in a temporary folder, for a test to spoil. GPU i shares a
// PCIe switch with mlx5_i, a 400 Gb/s InfiniBand NIC.
class StagedMachine : private TempDir, public SysfsTree {
 public:
  explicit StagedMachine(int gpus = 2);
  using SysfsTree::write;
  void remove(const std::string& file) const;

  // Folders, from the root.
  static std::string gpu(int index);
  static std::string nic(int index);
  static std::string port(int index);

  void add_nic(int index, int numa_node) const;
  void make_roce(int index, int mtu) const;
  void set_port_down(int index) const;
};

}  // namespace diag::test
