#pragma once

#include "launch/kubernetes/rendezvous.hpp"
#include "launch/launch.hpp"

// What pod 0 adds to the report, and how the report leaves the pod. All of it is pure.
namespace diag::launch {

// The kubelet rotates a log at 10 MiB, and `kubectl logs` shows only the newest file.
inline constexpr size_t kLongestLogLineBytes = 4 << 20;
// Of a longer one the kubelet keeps only the end.
inline constexpr size_t kLongestTerminationMessageBytes = 4096;

// The pods that joined become hosts. The others become one finding, which blames no node.
Placement place_on_pods(const Pod& self, const std::vector<JoinedPod>& joined);

// Names the pods of the nodes in findings about lost ranks, says which ones Kubernetes stopped, and
// replaces the launcher's advice about ssh.
void name_pods(Report& report, const std::vector<JoinedPod>& joined);

// The report as one line. To fit, it loses its measurements, then its facts, then its evidence, and
// gains a finding that says so. It never loses a finding.
std::string log_line_of(Report report, const std::string& report_path,
                        size_t limit_bytes = kLongestLogLineBytes);

std::string termination_message_of(const Report& report);

}  // namespace diag::launch
