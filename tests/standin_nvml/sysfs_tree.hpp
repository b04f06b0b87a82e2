#pragma once

#include <filesystem>

#include "standin/core/machine.hpp"

namespace diag::test {

// Writes the sys/, proc/ and dev/ of a machine, as far as nccl-diag and NCCL read them.
class SysfsTree {
 public:
  // `rate_gbit` is what each port says of itself.
  SysfsTree(std::filesystem::path root, const standin::Machine& machine, double rate_gbit);
  std::string root() const { return root_; }
  // Adds the newline that the kernel would.
  void write(const std::string& file, const std::string& value) const;

  // Folders, from the root.
  static std::string root_port(int pcie_switch);
  static std::string folder_of(const standin::Slot& slot);
  static std::string port_of(const standin::Nic& nic);

  void add_pci_device(const std::string& folder, const char* vendor, const char* class_id,
                      int numa_node) const;
  void add_nic(const standin::Nic& nic, int index) const;
  // With GIDs 0 and 1 link-local, 2 RoCE v1 and 3 RoCE v2, on the interface rdmaINDEX.
  void make_roce(const standin::Nic& nic, int index, int mtu) const;
  void set_port_down(const standin::Nic& nic) const;
  void set_acs(const std::string& bridge, uint16_t control) const;

 private:
  void describe_pci_function(const std::filesystem::path& folder, const char* vendor,
                             const char* class_id, int numa_node) const;
  void write_bytes(const std::string& file, const std::string& bytes) const;
  void link(const std::string& name, const std::string& target) const;

  std::filesystem::path root_;
  bool efa_;
  double rate_gbit_;
};

}  // namespace diag::test
