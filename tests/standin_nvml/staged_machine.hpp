#pragma once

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

// The sys/, proc/ and dev/ of a healthy node with the stand-ins' GPUs, for a test to spoil. GPU i
// shares a PCIe switch with mlx5_i, a 400 Gb/s InfiniBand NIC, and half of them are on NUMA node 1.
class StagedMachine {
 public:
  explicit StagedMachine(int gpus = 2);
  std::string root() const { return folder_.path(); }
  // Adds the newline that the kernel would.
  void write(const std::string& file, const std::string& value) const;
  void remove(const std::string& file) const;

  // Folders, from the root.
  static std::string gpu(int index);
  static std::string nic(int index);
  static std::string port(int index);
  static std::string root_port(int index);

  void add_pci_device(const std::string& folder, const char* vendor, const char* class_id,
                      int numa_node) const;
  void add_nic(int index, int numa_node) const;
  // With GIDs 0 and 1 link-local, 2 RoCE v1 and 3 RoCE v2, on the interface rdmaINDEX.
  void make_roce(int index, int mtu) const;
  void set_acs(const std::string& bridge, uint16_t control) const;
  void set_port_down(int index) const;

 private:
  void link(const std::string& name, const std::string& target) const;
  TempDir folder_;
};

}  // namespace diag::test
