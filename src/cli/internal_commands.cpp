#include "backend/gpu/gpu_backend.hpp"
#include "base/interrupt.hpp"
#include "cli/commands.hpp"
#include "cluster/agent.hpp"
#include "kubernetes/kubernetes.hpp"
#include "launch/host_check.hpp"
#include "worker/worker.hpp"

namespace diag {

// What nccl-diag starts for itself. None of it is part of the interface.
void add_internal_commands(CLI::App& app, int& exit_code) {
  const auto add = [&](const char* name, const std::function<void()>& action) {
    return app.add_subcommand(name)->group("")->callback(action);
  };
  add(kRshAgentCommand, [&] {
    const auto words = app.get_subcommand(kRshAgentCommand)->remaining();
    if (words.empty()) throw InputError("a socket is needed");
    exit_code = run_rsh_agent(words[0], {words.begin() + 1, words.end()});
  })->prefix_command();
  add("_worker", [] { run_worker(); });
  add("_agent", [&] {
    catch_interrupts();
    const Roll roll = inherited_roll();
    exit_code = run_agent(roll.rank, roll.invitation, 60);
  });
  add("_gpus", [] {
    fmt::print("\n{}\n", survey_gpus().usable);
    std::fflush(stdout);
    _exit(kExitPass);  // the driver's exit handlers can block
  });
  const auto gpu_timeout_s = std::make_shared<double>();
  add("_host", [=] { describe_this_host(*gpu_timeout_s); })->add_option("timeout", *gpu_timeout_s);
}

}  // namespace diag
