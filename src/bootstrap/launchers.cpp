#include "bootstrap/launchers.hpp"

namespace diag::bootstrap {
namespace {

// The first that detects itself is used.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {detect_mpi, meet_over_mpi},
    {detect_none, meet_locally},
});

// Each of their processes would test only its own node, and write the same report.
void refuse_launchers_that_cannot_meet() {
  const bool mpi = detect_mpi().has_value();
  // Scripts under mpirun export RANK too, and torchrun's children inherit mpirun's variables.
  const bool torchrun = get_env("TORCHELASTIC_RUN_ID") || (!mpi && get_env("RANK"));
  if (const int size = get_env_number("WORLD_SIZE").value_or(1); torchrun && size > 1) {
    throw InputError(fmt::format(
        "torchrun, or the like, started {} processes (WORLD_SIZE), which cannot meet without MPI: "
        "use nccl-diag launch, mpirun or srun --mpi=pmix. To test only this machine, unset "
        "WORLD_SIZE",
        size));
  }
  if (mpi) return;
  if (get_env_number("SLURM_STEP_NUM_TASKS") > 1) {
    throw InputError(
        "srun started several tasks without PMIx, so they cannot meet: use srun --mpi=pmix");
  }
  if (get_env_number("PMI_SIZE") > 1) {
    throw InputError("this launcher offers no PMIx: use Open MPI's mpirun, or srun --mpi=pmix");
  }
}

}  // namespace

std::pair<const Launcher&, Place> find_launcher() {
  refuse_launchers_that_cannot_meet();
  const Launcher& launcher = *std::ranges::find_if(
      kLaunchers, [](const Launcher& one) { return one.detect().has_value(); });
  return {launcher, *launcher.detect()};
}

}  // namespace diag::bootstrap
