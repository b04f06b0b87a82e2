#include "standin_nvml/staged_machine.hpp"

namespace diag::test {
namespace {

standin::Nic nic_of(int index) { return standin::make_machine("rails", index + 1).nics.back(); }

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

StagedMachine::StagedMachine(int gpus)
    : SysfsTree(path(), standin::make_machine("numa", gpus, gpus), 400) {}

void StagedMachine::remove(const std::string& file) const {
  EXPECT_GT(std::filesystem::remove_all(path() / file), 0U) << file;
}

std::string StagedMachine::gpu(int index) {
  return folder_of(standin::make_machine("rails", index + 1).gpus.back());
}

std::string StagedMachine::nic(int index) { return folder_of(nic_of(index).slot); }
std::string StagedMachine::port(int index) { return port_of(nic_of(index)); }

void StagedMachine::add_nic(int index, int numa_node) const {
  standin::Nic added = nic_of(index);
  added.slot.numa_node = numa_node;
  SysfsTree::add_nic(added, index);
}

void StagedMachine::make_roce(int index, int mtu) const {
  SysfsTree::make_roce(nic_of(index), index, mtu);
}

void StagedMachine::set_port_down(int index) const { SysfsTree::set_port_down(nic_of(index)); }

}  // namespace diag::test
