#include "facts/topology.hpp"

#include <hwloc.h>

#include "base/file.hpp"
#include "base/process.hpp"
#include "facts/facts.hpp"

namespace diag::facts {
namespace {

// hwloc loads every installed plugin, and these call GPU libraries with no deadline. Only the
// environment can stop that, and it is safe to change only before there are threads.
[[maybe_unused]] const int kGpuPluginsRefused =
    setenv("HWLOC_PLUGINS_BLACKLIST",
           ("hwloc_cuda,hwloc_nvml,hwloc_opencl,hwloc_rsmi,hwloc_levelzero,hwloc_gl," +
            get_env("HWLOC_PLUGINS_BLACKLIST").value_or(""))
               .c_str(),
           1);

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Topology make_topology(unsigned long flags) {
  hwloc_topology_t topology = nullptr;
  check_errno(hwloc_topology_init(&topology), "hwloc_topology_init");
  // The whole machine, so that a node's shape does not depend on the job's share of it.
  hwloc_topology_set_flags(topology, flags | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  return {topology, hwloc_topology_destroy};
}

Topology load_this_machine() {
  Topology topology =
      make_topology(HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  hwloc_topology_set_cache_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc_topology_load(topology.get()) != 0) topology.reset();
  return topology;
}

std::optional<std::string> info_of(hwloc_obj_t object, const char* name) {
  const char* value = object == nullptr ? nullptr : hwloc_obj_get_info_by_name(object, name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(trim(value));
}

// POWER9 and Grace show each GPU's memory as a further NUMA node.
std::vector<int> cpu_numa_nodes(hwloc_topology_t topology, hwloc_obj_t under) {
  std::vector<int> nodes;
  for (hwloc_obj_t node = nullptr;
       (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)) != nullptr;) {
    const bool on_gpu = node->subtype != nullptr && std::string_view(node->subtype) == "GPUMemory";
    if (!on_gpu && hwloc_bitmap_intersects(node->cpuset, under->cpuset)) {
      nodes.push_back(static_cast<int>(node->os_index));
    }
  }
  return nodes;
}

void describe_processors(hwloc_topology_t topology, Host& host) {
  host.cpus = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
  host.numa_nodes = cpu_numa_nodes(topology, hwloc_get_root_obj(topology)).size();
  host.cpu_model = info_of(hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0), "CPUModel");
}

PciDevice describe_pci_object(hwloc_topology_t topology, hwloc_obj_t object) {
  const auto& pci = object->attr->pcidev;
  PciDevice device{
      .address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func),
      .class_id = pci.class_id,
      .vendor_id = pci.vendor_id,
      .device_id = pci.device_id,
      .subsystem_vendor_id = pci.subvendor_id,
      .subsystem_device_id = pci.subdevice_id,
      .model = info_of(object, "PCIDevice")};
  if (pci.linkspeed > 0) device.link_gbyte = pci.linkspeed;
  const auto nodes = cpu_numa_nodes(topology, hwloc_get_non_io_ancestor_obj(topology, object));
  if (nodes.size() == 1) device.numa_node = nodes[0];
  for (hwloc_obj_t above = object->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    device.bridges.insert(device.bridges.begin(), std::to_string(above->logical_index));
  }
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == nullptr) continue;
    const auto type = child->attr->osdev.type;
    if (type == HWLOC_OBJ_OSDEV_OPENFABRICS) device.rdma_names.emplace_back(child->name);
    if (type == HWLOC_OBJ_OSDEV_NETWORK) device.netdev_names.emplace_back(child->name);
    if (auto model = info_of(child, "GPUModel")) device.model = model;
  }
  return device;
}

std::string why_unreadable(const std::string& xml) {
  constexpr std::string_view kVersionTag = "<topology version=\"";
  if (const size_t tag = xml.find(kVersionTag); tag != std::string::npos) {
    const size_t start = tag + kVersionTag.size();
    const std::string version =
        xml.substr(start, std::min<size_t>(xml.find('"', start) - start, 8));
    const unsigned linked = hwloc_get_api_version() >> 16;
    if (parse_number<double>(version).value_or(0) >= linked + 1) {
      return fmt::format(
          "it is hwloc XML version {}, which the linked hwloc {}.x cannot read; export it again "
          "with: lstopo --export-xml-flags v{} FILE.xml",
          version, linked, linked);
    }
  }
  if (contains(xml, "<topology")) return "the hwloc XML is damaged or cut short";
  if (contains(xml, "<system")) return "it is NCCL's topology XML, not hwloc's (lstopo FILE.xml)";
  return "it is not an hwloc XML export (lstopo FILE.xml makes one)";
}

}  // namespace

void read_processors(Host& host, Reasons& unknown) {
  if (const Topology topology = load_this_machine()) {
    describe_processors(topology.get(), host);
  } else {
    unknown["cpus"] = "hwloc cannot read this machine";
  }
}

std::vector<PciDevice> read_topology_xml(const std::string& path, Host& host) {
  // hwloc's built-in parser takes neither carriage returns nor space before the first tag.
  std::string xml(trim(read_text(path, size_t{64} << 20)));
  std::erase(xml, '\r');
  xml += '\n';
  const Topology topology = make_topology(0);
  hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
  if (!contains(xml, "</topology>") ||
      hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(), xml.size() + 1) != 0 ||
      hwloc_topology_load(topology.get()) != 0) {
    throw InputError(fmt::format("cannot read the topology {}: {}", path, why_unreadable(xml)));
  }
  describe_processors(topology.get(), host);
  std::vector<PciDevice> devices;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_pcidev(topology.get(), object)) != nullptr;) {
    devices.push_back(describe_pci_object(topology.get(), object));
  }
  return devices;
}

std::optional<std::string> bind_near_gpu(const std::string& pci) {
  const Topology topology = load_this_machine();
  if (!topology) return std::nullopt;
  const CpuSet cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  const auto bind = [&](hwloc_const_cpuset_t set) {
    return hwloc_set_cpubind(topology.get(), set, HWLOC_CPUBIND_THREAD) == 0;
  };
  // The kernel cuts a mask down to the cgroup, and refuses it if nothing is left.
  const auto near =
      pci.empty() ? std::nullopt : read_value(Path("/sys/bus/pci/devices") / pci / "local_cpulist");
  if (!near || hwloc_bitmap_list_sscanf(cpus.get(), near->c_str()) != 0 || !bind(cpus.get())) {
    bind(hwloc_topology_get_complete_cpuset(topology.get()));
  }
  char* text = nullptr;
  if (hwloc_get_cpubind(topology.get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_bitmap_list_asprintf(&text, cpus.get()) < 0) {
    return std::nullopt;
  }
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  return text;
}

}  // namespace diag::facts
