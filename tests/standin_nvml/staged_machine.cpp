#include "standin_nvml/staged_machine.hpp"

namespace diag::test {
namespace {

namespace fs = std::filesystem;

std::string switch_port(int index, int port) {
  return fmt::format("{}/0000:{:02x}:00.0/0000:{:02x}:{:02x}.0", StagedMachine::root_port(index),
                     0x60 + index, 0x80 + index, port);
}

}  // namespace

ScopedVariable::ScopedVariable(std::string name, const std::string& value)
    : name_(std::move(name)), earlier_(get_env(name_.c_str())) {
  setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (earlier_) {
    setenv(name_.c_str(), earlier_->c_str(), 1);
  } else {
    unsetenv(name_.c_str());
  }
}

std::string StagedMachine::root_port(int index) {
  return fmt::format("sys/devices/pci0000:{0:02x}/0000:{0:02x}:01.0", 0x40 + index);
}

std::string StagedMachine::gpu(int index) {
  return fmt::format("{}/0000:{:02x}:00.0", switch_port(index, 0), 0x10 + index);
}

std::string StagedMachine::nic(int index) {
  return fmt::format("{}/0000:{:02x}:00.0", switch_port(index, 1), 0x20 + index);
}

std::string StagedMachine::port(int index) {
  return fmt::format("{}/infiniband/mlx5_{}/ports/1", nic(index), index);
}

StagedMachine::StagedMachine(int gpus) {
  for (int i = 0; i < gpus; ++i) {
    add_pci_device(gpu(i), "0x10de", "0x030200", i * 2 / gpus);
    add_nic(i, i * 2 / gpus);
  }
  add_pci_device("sys/devices/pci0000:00/0000:00:03.0", "0x1a03", "0x030000",
                 0);  // a BMC's display
  write("sys/module/nvidia_peermem/version", "580.95.05");
  write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.95.05");
  write("proc/sys/kernel/osrelease", "6.8.0-45-generic");
  write("proc/cmdline", "root=/dev/sda1 iommu=pt");
  write("proc/self/limits",
        "Max locked memory         unlimited            unlimited            bytes");
}

void StagedMachine::write(const std::string& file, const std::string& value) const {
  folder_.write(file, value + "\n");
}

void StagedMachine::remove(const std::string& file) const {
  EXPECT_GT(fs::remove_all(folder_ / file), 0U) << file;
}

void StagedMachine::link(const std::string& name, const std::string& target) const {
  const fs::path path = folder_ / name;
  fs::create_directories(path.parent_path());
  fs::create_symlink(fs::path(target).lexically_relative(fs::path(name).parent_path()), path);
}

void StagedMachine::add_pci_device(const std::string& folder, const char* vendor,
                                   const char* class_id, int numa_node) const {
  write(folder + "/vendor", vendor);
  write(folder + "/class", class_id);
  write(folder + "/numa_node", std::to_string(numa_node));
  for (const std::string which : {"/current", "/max"}) {
    write(folder + which + "_link_width", "16");
    write(folder + which + "_link_speed", "32.0 GT/s PCIe");
  }
  link("sys/bus/pci/devices/" + fs::path(folder).filename().string(), folder);
  for (fs::path bridge = fs::path(folder).parent_path();
       bridge.filename().string().starts_with("0000:"); bridge = bridge.parent_path()) {
    set_acs(bridge, 0);
  }
}

void StagedMachine::add_nic(int index, int numa_node) const {
  add_pci_device(nic(index), "0x15b3", "0x020700", numa_node);
  const std::string name = fmt::format("mlx5_{}", index);
  const std::string device = nic(index) + "/infiniband/" + name;
  write(device + "/fw_ver", "28.41.1000");
  write(device + "/board_id", "MT_0000000838");
  link(device + "/device", nic(index));
  link("sys/class/infiniband/" + name, device);
  write(fmt::format("sys/class/infiniband_verbs/uverbs{}/ibdev", index), name);
  write(fmt::format("dev/infiniband/uverbs{}", index), "");
  write(port(index) + "/state", "4: ACTIVE");
  write(port(index) + "/phys_state", "5: LinkUp");
  write(port(index) + "/link_layer", "InfiniBand");
  write(port(index) + "/rate", "400 Gb/sec (4X NDR)");
  for (const char* counter : {"link_downed", "symbol_error", "port_xmit_data"}) {
    write(port(index) + "/counters/" + counter, "0");
  }
}

void StagedMachine::make_roce(int index, int mtu) const {
  const std::string netdev = fmt::format("rdma{}", index);
  write(port(index) + "/link_layer", "Ethernet");
  write("sys/class/net/" + netdev + "/mtu", std::to_string(mtu));
  for (int slot = 0; slot < 4; ++slot) {
    write(fmt::format("{}/gids/{}", port(index), slot),
          slot < 2 ? "fe80:0000:0000:0000:0000:00ff:fe00:0001"
                   : "0000:0000:0000:0000:0000:ffff:c000:0201");
    write(fmt::format("{}/gid_attrs/types/{}", port(index), slot),
          slot % 2 == 0 ? "IB/RoCE v1" : "RoCE v2");
    write(fmt::format("{}/gid_attrs/ndevs/{}", port(index), slot), netdev);
  }
  write(port(index) + "/gids/4", "0000:0000:0000:0000:0000:0000:0000:0000");
}

// Two extended capabilities: error reporting at 0x100, which leads to ACS at 0x148.
void StagedMachine::set_acs(const std::string& bridge, uint16_t control) const {
  std::string config(0x150, '\0');
  config.replace(0x100, 4, "\x01\x00\x82\x14", 4);
  config.replace(0x148, 6, "\x0d\x00\x01\x00\x5f\x00", 6);
  config[0x14e] = static_cast<char>(control);
  folder_.write(bridge + "/config", config);
}

void StagedMachine::set_port_down(int index) const {
  write(port(index) + "/state", "1: DOWN");
  write(port(index) + "/phys_state", "2: Polling");
  write(port(index) + "/rate", "10 Gb/sec (4X SDR)");
}

}  // namespace diag::test
