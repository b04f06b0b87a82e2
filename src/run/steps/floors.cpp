#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag::run {

void measure_floors(RunContext& context) {
  if (!context.machine || !context.traits().on_gpus) return;
  const auto nodes = context.usable_nodes();
  const int count = static_cast<int>(nodes.size());
  for (const rules::Floor& floor :
       rules::floors_to_measure(*context.machine, context.report, count)) {
    std::vector<int> ranks;
    for (int i = 0; i < floor.nodes; ++i) {
      std::ranges::copy(context.topology.ranks_on(nodes[i]), std::back_inserter(ranks));
    }
    Comm comm = make_comm(context, ranks);
    connect(context, {&comm});
    std::optional<Finding> corruption;
    for (const uint64_t bytes : floor.sizes_bytes) {
      if (bytes > context.buffer_limit_bytes() || corruption) break;
      worker::MeasureSpec spec = brief_spec(context, floor.collective, bytes);
      spec.iterations = 10;
      measure(context, {{&comm, spec}});
      if (!comm.ok()) break;
      context.report.measurements.push_back(measurement_of(comm, Step::kWorld));
      corruption = corruption_finding(context, comm);
    }
    disconnect(context, {&comm});
    if (corruption) return context.findings.push_back(*corruption);
    if (comm.failure && comm.failure->cause == control::Failure::Cause::kUnexplained) {
      return context.findings.push_back(failure_finding(context, comm));
    }
  }
}

}  // namespace diag::run
