#include "bootstrap/launchers.hpp"

namespace diag::bootstrap {
namespace {

// The first that detects itself is used.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {detect_mpi, meet_over_mpi},
    {detect_none, meet_locally},
});

}  // namespace

std::pair<const Launcher&, Place> find_launcher() {
  for (const Launcher& launcher : kLaunchers) {
    if (const auto place = launcher.detect()) return {launcher, *place};
  }
  throw InputError("this launcher offers no PMIx: use Open MPI's mpirun, or srun --mpi=pmix");
}

}  // namespace diag::bootstrap
