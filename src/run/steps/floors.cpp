#include "rules/machine/floors.hpp"

#include "base/text.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag::run {
namespace {

class FloorMeasurer {
 public:
  FloorMeasurer(RunContext& context, const rules::Floor& floor)
      : context_(context),
        floor_(floor),
        own_settings_(!rules::settings_hold(floor, context.report)) {}

  // False once it has met a fault, which later floors would only meet again.
  bool run() {
    // In the topology's order, which keeps a group close in the fabric.
    std::vector<std::string> nodes;
    for (const topology::NodeInfo& node : context_.topology.nodes()) {
      if (context_.coordinator.is_usable(node.name)) nodes.push_back(node.name);
    }
    const size_t size = floor_.nodes;
    if (nodes.size() < size) return true;
    Groups groups;
    for (size_t first = 0; first + size <= nodes.size(); first += size) {
      groups.emplace_back(nodes.begin() + first, nodes.begin() + first + size);
    }
    const bool sound =
        measure_groups(groups) &&
        (nodes.size() % size == 0 || measure_groups({{nodes.end() - size, nodes.end()}})) &&
        (groups.size() == 1 || retest_low_groups());
    note_unmeasured(nodes);
    return sound;
  }

 private:
  auto readings() const { return rules::readings_of(floor_, *context_.machine, context_.report); }

  Comm comm_of(const std::vector<std::string>& nodes) const {
    std::vector<int> ranks;
    for (const std::string& node : nodes) {
      std::ranges::copy(context_.topology.ranks_on(node), std::back_inserter(ranks));
    }
    Comm comm = make_comm(context_, ranks);
    // Training does not have these settings, so a failure under them is no node's.
    comm.no_blame = own_settings_;
    if (!own_settings_) return comm;
    for (worker::WorkerSetup& setup : comm.setups) {
      for (const auto& [name, value] : floor_.settings) setup.overrides[name] = value;
    }
    return comm;
  }

  bool measure_groups(const Groups& groups) {
    if (std::ranges::max(floor_.sizes_bytes) > context_.buffer_limit_bytes()) {
      obstacle_ = "its buffers do not fit in the GPUs' free memory";
      return true;
    }
    std::vector<Comm> comms;
    for (const auto& group : groups) comms.push_back(comm_of(group));
    connect(context_, pointers_to(comms));
    std::optional<Finding> fault;
    for (const uint64_t bytes : floor_.sizes_bytes) {
      worker::MeasureSpec spec = brief_spec(context_, floor_.collective, bytes);
      spec.iterations = 10;
      std::vector<CommOp> ops;
      ops.reserve(comms.size());
      for (Comm& comm : comms) ops.push_back({&comm, spec});
      measure(context_, ops);
      for (const Comm& comm : comms) {
        if (!comm.ok()) continue;
        Measurement& measured =
            context_.report.measurements.emplace_back(measurement_of(comm, Step::kWorld));
        if (own_settings_) measured.source = rules::describe_conditions(floor_);
        if (!fault) fault = corruption_finding(context_, comm);
      }
      if (fault) break;
    }
    disconnect(context_, pointers_to(comms));
    for (const Comm& comm : comms) {
      if (comm.ok()) continue;
      obstacle_ = "it failed: " + comm.failure->attribution.error;
      if (!fault && !comm.no_blame &&
          comm.failure->cause == control::Failure::Cause::kUnexplained) {
        fault = failure_finding(context_, comm);
      }
    }
    if (fault) context_.findings.push_back(*fault);
    return !fault;
  }

  // A floor is published for one group on an idle fabric, so the lowest reading must be taken
  // alone.
  bool retest_low_groups() {
    std::set<std::set<std::string>> retested;
    for (;;) {
      const auto all = readings();
      const auto lowest =
          std::ranges::min_element(all, {}, [](const auto& one) { return one.second; });
      if (lowest == all.end() || lowest->second >= floor_.busbw ||
          !retested.insert(lowest->first).second) {
        return true;
      }
      // Once a few stay low, the others only cost time.
      constexpr int kEnoughLow = 2;
      const auto still_low = [&](const auto& group) { return all.at(group) < floor_.busbw; };
      if (std::ranges::count_if(retested, still_low) > kEnoughLow) return true;
      if (!measure_groups({{lowest->first.begin(), lowest->first.end()}})) return false;
    }
  }

  void note_unmeasured(std::vector<std::string> nodes) {
    std::set<std::string> measured;
    for (const auto& [group, busbw] : readings()) measured.insert(group.begin(), group.end());
    std::erase_if(nodes, [&](const std::string& node) { return measured.contains(node); });
    if (nodes.empty()) return;
    context_.skip({.what = fmt::format("the floor for {}, on {}",
                                       rules::describe_conditions(floor_), join_some(nodes)),
                   .reason = obstacle_,
                   .nodes = nodes,
                   .verdict = Verdict::kIncomplete});
  }

  RunContext& context_;
  const rules::Floor& floor_;
  const bool own_settings_;
  std::string obstacle_ = "it needs a rank on every GPU of the machine type";
};

}  // namespace

void measure_floors(RunContext& context) {
  if (!context.machine || !context.traits().on_gpus) return;
  const int nodes = static_cast<int>(context.usable_nodes().size());
  for (const rules::Floor& floor : rules::floors_to_measure(*context.machine, nodes)) {
    if (!FloorMeasurer(context, floor).run()) return;
  }
}

}  // namespace diag::run
