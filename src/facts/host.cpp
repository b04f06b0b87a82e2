#include <sys/statvfs.h>

#include <algorithm>

#include "facts/collectors.hpp"

namespace diag::facts {
namespace {

std::optional<uint64_t> number_after(const Path& file, std::string_view label) {
  const auto words = words_after(file, label);
  return words.empty() ? std::nullopt : parse_number<uint64_t>(words[0]);
}

std::optional<CpuQuota> read_quota_of(const Path& cgroup) {
  auto quota_us = read_number<double>(cgroup / "cpu.cfs_quota_us");
  auto period_us = read_number<double>(cgroup / "cpu.cfs_period_us");
  if (const auto words = words_after(cgroup / "cpu.max", ""); words.size() == 2) {
    quota_us = leading_number<double>(words[0]);
    period_us = leading_number<double>(words[1]);
  }
  if (!quota_us || period_us.value_or(0) < 1) return std::nullopt;
  return CpuQuota{.cpus = *quota_us / *period_us,
                  .periods = number_after(cgroup / "cpu.stat", "nr_periods "),
                  .throttled_periods = number_after(cgroup / "cpu.stat", "nr_throttled ")};
}

// The tightest limit on this process's cgroup or one above it, under cgroup v1 or v2.
std::optional<CpuQuota> read_cpu_quota(const Path& root) {
  std::optional<CpuQuota> tightest;
  for (const auto& line : split(read_bytes(root / "proc/self/cgroup").value_or(""), "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && !contains("," + controllers + ",", ",cpu,")) continue;
    Path cgroup = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (const std::string& part : split("./" + line.substr(second + 1), "/")) {
      cgroup /= part;
      const auto quota = read_quota_of(cgroup);
      if (quota && (!tightest || quota->cpus <= tightest->cpus)) tightest = quota;
    }
  }
  return tightest;
}

void read_memory_limits(const Path& root, Host& host, Reasons& unknown) {
  const auto limit = words_after(root / "proc/self/limits", "Max locked memory");
  if (limit.empty()) {
    unknown["memlock"] = "cannot read proc/self/limits";
  } else {
    constexpr uint64_t kCapIpcLock = 1 << 14;
    const auto capabilities = words_after(root / "proc/self/status", "CapEff:");
    const bool exempt = !capabilities.empty() &&
                        (std::strtoull(capabilities[0].c_str(), nullptr, 16) & kCapIpcLock) != 0;
    host.memlock_bytes = parse_number<uint64_t>(limit[0]);
    host.memlock_unlimited = exempt || limit[0] == "unlimited";
  }
  struct statvfs shm {};
  if (statvfs((root / "dev/shm").c_str(), &shm) != 0) {
    unknown["shm"] = "dev/shm: " + std::generic_category().message(errno);
  } else if (shm.f_blocks == 0) {
    unknown["shm"] = "dev/shm states no size";
  } else {
    host.shm_bytes = shm.f_blocks * shm.f_frsize;
    host.shm_free_bytes = shm.f_bavail * shm.f_frsize;
  }
}

// The files by which one NCCL version or another recognises GPUDirect RDMA, and DMA-BUF, which
// needs Linux 5.12 and NVIDIA's open kernel modules.
void read_gpudirect_support(const Path& root, Host& host, Reasons& unknown) {
  if (path_exists(root / "sys/module")) {
    host.peer_memory.emplace();
    for (const char* client : {"nv_mem", "nv_mem_nc", "nvidia-peermem"}) {
      if (path_exists(root / "sys/kernel/mm/memory_peers" / client / "version")) {
        host.peer_memory->emplace_back(client);
      }
    }
    if (path_exists(root / "sys/module/nvidia_peermem/version")) {
      host.peer_memory->emplace_back("nvidia_peermem");
    }
  } else {
    unknown["peer_memory"] = "sysfs shows no modules";
  }
  const auto driver = read_value(root / "proc/driver/nvidia/version");
  if (driver && host.kernel) {
    host.dma_buf = contains(*driver, "Open Kernel Module") && !natural_less(*host.kernel, "5.12");
  } else {
    unknown["dma_buf"] = "cannot read the versions of the kernel and of NVIDIA's module";
  }
}

}  // namespace

std::optional<std::vector<std::string>> read_imex_channels(const Path& root) {
  if (!path_exists(root / "dev")) return std::nullopt;
  const Path folder = root / "dev/nvidia-caps-imex-channels";
  constexpr size_t kMostChannels = 4;  // a host may have thousands, and one is enough
  std::vector<std::string> channels;
  for (const std::string& name : list_folder(folder)) {
    if (!refusal_to_open(folder / name, /*write=*/false)) channels.push_back(name);
    if (channels.size() == kMostChannels) break;
  }
  return channels;
}

void read_host(const Path& root, Host& host, Reasons& unknown) {
  host.kernel = read_fact(root / "proc/sys/kernel/osrelease", "kernel", unknown);
  if (const auto flags = words_after(root / "proc/cpuinfo", "flags"); !flags.empty()) {
    host.virtual_machine = std::ranges::find(flags, "hypervisor") != flags.end();
  }
  if (const auto command_line = read_fact(root / "proc/cmdline", "iommu_options", unknown)) {
    host.iommu_options = split(*command_line);
    std::erase_if(*host.iommu_options, [](const std::string& option) {
      return !contains(option.substr(0, option.find('=')), "iommu");
    });
  }
  host.cpu_quota = read_cpu_quota(root);
  host.imex_channels = read_imex_channels(root);
  if (!host.imex_channels) unknown["imex_channels"] = "the tree has no dev/";
  read_memory_limits(root, host, unknown);
  read_gpudirect_support(root, host, unknown);
}

}  // namespace diag::facts
