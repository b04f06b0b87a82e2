#include <fmt/format.h>

#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/commands.hpp"

namespace {

// Started through a link named like a program of nccl-tests, this is `bench` of that collective.
std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string name = std::filesystem::path(argv[0]).filename();
  if (name.ends_with("_perf")) arguments.insert(arguments.begin(), {"bench", name});
  return arguments;
}

// Removes and returns what follows the -- of `launch`.
std::vector<std::string> take_launched(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes == arguments.end() || arguments[0] != "launch") return {};
  std::vector<std::string> launched(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return launched;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace diag;
  std::signal(SIGPIPE, SIG_IGN);
  int exit_code = kExitPass;
  CLI::App app("Finds the faulty GPU, NIC, node or path in a GPU cluster.", "nccl-diag");
  app.set_version_flag("--version", std::string("nccl-diag ") + kVersion);
  app.require_subcommand(1);
  cli::add_facts_command(app, exit_code);
  cli::add_import_command(app, exit_code);
  auto arguments = arguments_of(argc, argv);
  cli::add_run_commands(app, exit_code, arguments);
  cli::add_launch_command(app, exit_code, take_launched(arguments));
  cli::add_internal_commands(app, exit_code);
  cli::add_show_command(app, exit_code);
  cli::add_compare_command(app, exit_code);

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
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
