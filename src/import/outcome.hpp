#pragma once

#include "import/sightings.hpp"

// What one test shows by itself, whether or not it ended well. The summaries follow its name.
namespace diag::import {

// Wrong data, a missed minimum, TCP in place of RDMA, and ranks that are not what they seem.
std::vector<Finding> result_findings(const PlacedTest& placed);

// Bandwidth that collapses as the size grows.
std::optional<Finding> cliff_finding(const PlacedTest& placed);

// Why a host's NCCL did without RDMA, such as "found no RDMA device". Empty if the log does not
// say.
std::string why_sockets(const logs::HostLog& host);

}  // namespace diag::import
