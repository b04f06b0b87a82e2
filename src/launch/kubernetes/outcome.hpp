#pragma once

#include "launch/kubernetes/rendezvous.hpp"
#include "launch/launch.hpp"

// What pod 0 adds to the report, and its termination message. All of it is pure.
namespace diag::launch {

// Of a longer message the kubelet keeps only the end.
inline constexpr size_t kLongestTerminationMessageBytes = 4096;

// The pods that joined become hosts. The others make the run incomplete, and blame no node.
Placement place_on_pods(const Pod& self, const std::vector<JoinedPod>& joined);

// Names the pods of the nodes in findings about lost ranks, says which ones Kubernetes stopped, and
// replaces the launcher's advice about ssh.
void name_pods(Report& report, const std::vector<JoinedPod>& joined);

std::string termination_message_of(const Report& report);

}  // namespace diag::launch
