#pragma once

#include <CLI/CLI.hpp>

#include "run/options.hpp"

namespace diag::cli {

// Adds `run` and `bench`. Whichever is parsed fills `options`, and then `action` is called.
void add_run_and_bench(CLI::App& app, const std::shared_ptr<run::RunOptions>& options,
                       const std::function<void()>& action);

// nccl-tests' flags.
void add_bench_flags(CLI::App& command, run::RunOptions& options);

// A check for an option's value, with a message that a person can act on.
CLI::Validator number_between(double least, double most);

}  // namespace diag::cli
