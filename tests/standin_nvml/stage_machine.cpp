// stage-machine FOLDER: writes the tree of the node that the environment describes.
#include <fmt/format.h>

#include "standin/core/config.hpp"
#include "standin_nvml/sysfs_tree.hpp"

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("give the folder to write");
  // The ports state the modelled rate, so that a healthy link reaches what its facts promise.
  const diag::test::SysfsTree tree(arguments[1], standin::this_machine(),
                                   standin::number_setting("STANDIN_NIC_MBPS", 50) * 8 / 1000);
  if (standin::setting("STANDIN_MNNVL") == "1") {
    tree.write("dev/nvidia-caps-imex-channels/channel0", "");
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "stage-machine: {}\n", error.what());
  return 2;
}
