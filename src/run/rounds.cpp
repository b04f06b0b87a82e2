#include "base/clock.hpp"
#include "run/probes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

void drop_absent_nodes(Job& job) {
  for (const Node& node : job.report.nodes) {
    if (job.session.faults().blames(node.name)) job.locator->drop_node(node.name);
  }
}

}  // namespace

void run_rounds(Job& job) {
  drop_absent_nodes(job);
  std::vector<std::string> steps;
  while (const auto round = job.locator->next_round()) {
    job.announce(fmt::format("{}: {} at once", round->step, round->probes.size()));
    const auto results = run_probes(job, *round, ++job.rounds);
    drop_absent_nodes(job);
    job.locator->record(*round, results);
    if (std::ranges::count(steps, round->step) == 0) steps.push_back(round->step);
    job.save_if_cheap();
  }
  job.complete(steps);
}

void locate_faults(Job& job) {
  LocatorOptions options{job.options.level, job.report.run.backend.value(),
                         job.options.link_floor_busbw};
  if (!options.link_floor_busbw && job.machine && job.on_gpu()) {
    options.link_floor_busbw = job.machine->link_floor_busbw;
  }
  job.locator.emplace(job.report.nodes, job.report.ranks, options);
  for (const Node& node : job.report.nodes) {
    if (!job.session.whole(node.name)) job.locator->drop_node(node.name);
  }
  const double until_s = now_s() + job.options.duration_s;
  run_rounds(job);
  for (int before = 0; now_s() < until_s && job.rounds > before;) {
    before = job.rounds;
    job.locator->repeat();
    run_rounds(job);
  }
}

}  // namespace diag
