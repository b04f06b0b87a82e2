#include <fmt/format.h>

#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/commands.hpp"

int main(int argc, char** argv) {
  using namespace diag;
  std::signal(SIGPIPE, SIG_IGN);
  int exit_code = kExitPass;
  CLI::App app("Finds the faulty GPU, NIC, node or path in a GPU cluster.", "nccl-diag");
  app.set_version_flag("--version", std::string("nccl-diag ") + kVersion);
  app.require_subcommand(1);
  add_facts_command(app, exit_code);
  add_import_command(app, exit_code);
  add_show_command(app, exit_code);
  add_compare_command(app, exit_code);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitPass : kExitBadInput;
  } catch (const InputError& error) {
    fmt::print(stderr, "nccl-diag: {}\n", printable(error.what()));
    return kExitBadInput;
  } catch (const std::exception& error) {
    fmt::print(stderr, "nccl-diag: {}\n", printable(error.what()));
    return kExitIncomplete;
  }
  return exit_code;
}
