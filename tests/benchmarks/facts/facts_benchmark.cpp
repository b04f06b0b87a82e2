// How long facts and rules take, on a staged node of 8 GPUs and on 2,048 copies of it. NVML is the
// stand-in, so its share of the time is whatever delay is set here.
#include <ctime>

#include "base/clock.hpp"
#include "base/stats.hpp"
#include "facts/facts.hpp"
#include "rules/rules.hpp"
#include "standin_nvml/staged_machine.hpp"

namespace {

using namespace diag;

void time_it(const char* what, const std::function<void()>& work) {
  std::vector<double> wall_s, processor_s;
  for (int i = 0; i < 5; ++i) {
    const double start_s = now_s();
    const std::clock_t start = std::clock();
    work();
    wall_s.push_back(now_s() - start_s);
    processor_s.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  fmt::print("{:<48} {:6.3f} s, {:6.3f} s of processor time\n", what, median(wall_s),
             median(processor_s));
}

Report cluster_of(const Node& node, int nodes) {
  Report report = start_report("run");
  report.run.backend = BackendKind::kNccl;
  for (int i = 0; i < nodes; ++i) {
    report.nodes.push_back(node);
    report.nodes.back().name = fmt::format("node{}", i);
    for (const Gpu& gpu : node.gpus) {
      report.ranks.push_back({.rank = static_cast<int>(report.ranks.size()),
                              .node = report.nodes.back().name,
                              .nics = gpu.nearest_nics,
                              .device = {.library_version = "2.28.9", .pci = gpu.pci},
                              .path = TrafficPath{{"NET/IB"}, gpu.nearest_nics, true}});
    }
  }
  return report;
}

}  // namespace

int main() {
  const test::ScopedVariable gpus("STANDIN_GPUS", "8");
  const test::StagedMachine machine(8);
  Node node;
  for (const auto& [what, faults] :
       {std::pair{"facts, one NVML call hangs", "hang call=nvmlDeviceGetSerial"},
        std::pair{"facts, 5 ms for each NVML call", "delay ms=5"}, std::pair{"facts", ""}}) {
    const test::ScopedVariable staged("STANDIN_NVML_FAULTS", faults);
    time_it(what, [&] { node = facts::collect_facts({.sysfs_root = machine.root()}); });
  }
  fmt::print("a node's JSON: {} bytes\n", dump(node).size());

  const Report report = cluster_of(node, 2048);
  std::vector<Finding> findings;
  time_it("explain, 2,048 healthy nodes", [&] { findings = rules::attach_causes(report, {}); });
  const bool none_when_healthy = findings.empty();
  std::vector<Finding> symptoms;
  for (const Node& one : report.nodes) {
    symptoms.push_back({.kind = Kind::kUnreachable,
                        .scope = Scope::kNode,
                        .suspects = {{one.name}},
                        .symptom = {.error = "system not yet initialized"}});
  }
  time_it("explain, a symptom on each of 2,048 nodes",
          [&] { findings = rules::attach_causes(report, symptoms); });
  if (none_when_healthy && findings.size() == 1) return kExitPass;
  fmt::print("Wrong: healthy nodes must give no finding, and one shared cause one.\n");
  return kExitFail;
}
