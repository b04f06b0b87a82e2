#include "report/node.hpp"

namespace diag {

DIAG_DEFINE_JSON(Gpu, pci, model, numa_node, nearest_nics, clique, unknown)
DIAG_DEFINE_JSON(RdmaDevice, name, pci, numa_node, firmware, rate_gbit, unknown)
DIAG_DEFINE_JSON(Node, name, labels, gpus, rdma, driver, settings, unknown)

}  // namespace diag
