#include "base/text.hpp"
#include "run/retry_cases.hpp"
#include "run/steps.hpp"

namespace diag::run {
namespace {

constexpr size_t kMostFindingsRetried = 3;
// Below this share of its peers' speed, a link is probably taking a wrong path.
constexpr double kFarTooSlow = 0.5;

struct Feature {
  std::string name;
  std::string variable;
  std::string off;
  std::string points_to;
  std::vector<std::string> source_files;  // NCCL's, for that feature
};

const Feature kGpuDirect{"gpudirect", "NCCL_NET_GDR_LEVEL", "LOC",
                         "the PCIe path from GPU to NIC: ACS, the IOMMU or the peer-memory module"};
const Feature kPeerToPeer{"p2p",
                          "NCCL_P2P_DISABLE",
                          "1",
                          "the path between GPUs: NVLink, or over PCIe, ACS and the IOMMU",
                          {"p2p.cc"}};
const Feature kNvls{"nvls",
                    "NCCL_NVLS_ENABLE",
                    "0",
                    "the NVSwitches or the fabric manager",
                    {"nvls.cc", "multicast.cc"}};
const Feature kMnnvl{
    "mnnvl", "NCCL_MNNVL_ENABLE", "0", "IMEX or the NVLink fabric between nodes", {"mnnvl.cc"}};
const Feature kLl128{"ll128", "NCCL_PROTO", "^LL128",
                     "a link that does not keep 128-byte stores whole and in order"};

std::vector<const Feature*> likeliest_first(const RunContext& context, const RetryCase& failing,
                                            const Finding& finding) {
  const size_t nodes = count_nodes(context, failing.ranks);
  std::vector<const Feature*> features;
  if (nodes > 1) features.push_back(&kGpuDirect);
  if (nodes > 1 && context.topology.has_multi_node_nvlink()) features.push_back(&kMnnvl);
  // NVLS needs P2P, so turning P2P off first would hide which of the two it is.
  if (nodes < failing.ranks.size()) features.insert(features.end(), {&kNvls, &kPeerToPeer});
  features.insert(failing.kind == Kind::kCorruption ? features.begin() : features.end(), &kLl128);
  const std::string said = join(finding.symptom.nccl_warnings) + finding.symptom.error.value_or("");
  std::stable_partition(features.begin(), features.end(), [&](const Feature* feature) {
    return std::ranges::any_of(feature->source_files,
                               [&](const std::string& file) { return contains(said, file); });
  });
  return features;
}

// A retry that left a NIC of the failing case unused has cured nothing.
bool used_the_same_nics(const RunContext& context, const RetryCase& failing, const Comm& comm) {
  const auto by_node = [&](const std::vector<std::vector<std::string>>& nics) {
    std::set<std::pair<std::string, std::string>> all;
    for (size_t i = 0; i < nics.size(); ++i) {
      for (const auto& nic : nics[i]) all.emplace(context.report.ranks[failing.ranks[i]].node, nic);
    }
    return all;
  };
  return std::ranges::includes(by_node(nics_of(comm)), by_node(failing.nics));
}

enum class Attempt { kPassed, kFailed, kOtherNics };

// Runs the case in fresh workers, with that feature off.
Attempt attempt(RunContext& context, const RetryCase& failing, const Feature* without) {
  std::vector<Comm> comms = {{{failing.ranks, failing.setups}}};
  start_afresh(context, comms);
  Comm& comm = comms[0];
  // Without GPUDirect, NCCL takes any NIC of the NUMA node. Ranks of one node must share one list.
  const bool pin =
      without == &kGpuDirect && count_nodes(context, failing.ranks) == failing.ranks.size();
  for (size_t i = 0; without != nullptr && i < comm.setups.size(); ++i) {
    Environment& overrides = comm.setups[i].overrides;
    overrides[without->variable] = without->off;
    if (pin && !failing.nics[i].empty())
      overrides["NCCL_IB_HCA"] = "=" + join(failing.nics[i], ",");
  }
  worker::MeasureSpec spec = failing.spec;
  spec.sample_gpu = false;
  if (failing.kind == Kind::kCorruption) spec.checks = kCorruptionChecks;
  connect(context, {&comm});
  measure(context, {{&comm, spec}});
  disconnect(context, {&comm});
  if (!comm.ok()) return Attempt::kFailed;
  Measurement& reading =
      context.report.measurements.emplace_back(measurement_of(comm, Step::kRetry));
  set_time(reading, std::ranges::max(reading.rank_time_us));
  if (reading.wrong.value_or(0) > 0 || reading.busbw < 1.5 * failing.busbw) return Attempt::kFailed;
  return used_the_same_nics(context, failing, comm) ? Attempt::kPassed : Attempt::kOtherNics;
}

void retry(RunContext& context, const Finding& finding, const RetryCase& failing) {
  // An attempt that hangs costs up to two set-up timeouts, and the run must still be closed.
  const auto has_time = [&] {
    return context.coordinator.seconds_left() > 3 * context.limits.setup_timeout_s;
  };
  const std::string no_time = "too little is left of --deadline";
  if (!has_time()) return context.skip("differential retry", no_time);
  context.announce("retry: " + finding.id);
  auto& [cured_by, evidence] = context.retries[finding_key(finding)];
  evidence = {{"retry", {{"ranks", failing.ranks.size()}, {"bytes", failing.spec.bytes}}}};
  // Otherwise the first switch would take the credit for a fault that had simply passed.
  const bool reproduced = attempt(context, failing, nullptr) == Attempt::kFailed;
  evidence["retry"]["reproduced"] = reproduced;
  if (!reproduced) return;
  for (const Feature* feature : likeliest_first(context, failing, finding)) {
    if (!has_time()) return context.skip("differential retry", no_time);
    const std::string setting = feature->variable + "=" + feature->off;
    context.announce("retry: with " + setting);
    const Attempt outcome = attempt(context, failing, feature);
    if (outcome == Attempt::kPassed) {
      evidence["cured_by"] = cured_by = feature->name;
      evidence["retry"]["cure"] = setting;
      evidence["retry"]["points_to"] = feature->points_to;
      return;
    }
    evidence["retry"][outcome == Attempt::kFailed ? "no_cure" : "took_other_nics"].push_back(
        setting);
  }
}

bool may_be_a_features_fault(const Finding& finding) {
  if (finding.severity != Severity::kFail || !finding.symptom.worth_retrying ||
      !finding.symptom.cured_by.empty()) {
    return false;
  }
  if (finding.kind == Kind::kSlow) return finding.symptom.ratio.value_or(1) < kFarTooSlow;
  // A process that was lost or never set up has nothing to do with NCCL's features.
  return finding.kind != Kind::kLost && finding.kind != Kind::kConfig &&
         finding.kind != Kind::kRegression;
}

}  // namespace

void retry_without_features(RunContext& context) {
  size_t retried = 0;
  const std::vector<Finding> symptoms = context.symptoms();
  for (const Finding& finding : symptoms) {
    if (!may_be_a_features_fault(finding)) continue;
    const auto failing = case_of(context, finding, symptoms);
    if (!failing) continue;
    if (context.options.level == Level::kQuick) {
      return context.skip("differential retry", "not at level quick");
    }
    if (++retried > kMostFindingsRetried) {
      return context.skip("differential retry of further findings",
                          "only the first three are retried");
    }
    retry(context, finding, *failing);
    context.complete({Step::kRetry});
  }
}

}  // namespace diag::run
