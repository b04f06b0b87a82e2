#include "base/text.hpp"
#include "run/probes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

constexpr size_t kMostFindingsRetried = 3;
// Below this share of its peers' speed, a link is probably taking a wrong path.
constexpr double kFarTooSlow = 0.5;
// Corruption comes and goes, so one clean pass is no cure.
constexpr int kCorruptionChecks = 10;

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

size_t count_nodes(const Job& job, const RetryCase& one) {
  std::set<std::string> nodes;
  for (const int rank : one.ranks) nodes.insert(job.report.ranks[rank].node);
  return nodes.size();
}

std::vector<const Feature*> likeliest_first(const Job& job, const RetryCase& failing,
                                            const Finding& finding) {
  const size_t nodes = count_nodes(job, failing);
  std::vector<const Feature*> features;
  if (nodes > 1) features.push_back(&kGpuDirect);
  if (nodes > 1 && has_multi_node_nvlink(job.report)) features.push_back(&kMnnvl);
  // NVLS needs P2P, so turning P2P off first would hide which of the two it is.
  if (nodes < failing.ranks.size()) features.insert(features.end(), {&kNvls, &kPeerToPeer});
  features.insert(failing.kind == Kind::kCorruption ? features.begin() : features.end(), &kLl128);
  const std::string evidence =
      dump(finding.evidence.value("nccl_warnings", Json())) + finding.evidence.value("error", "");
  std::stable_partition(features.begin(), features.end(), [&](const Feature* feature) {
    return std::ranges::any_of(feature->source_files,
                               [&](const std::string& file) { return contains(evidence, file); });
  });
  return features;
}

const RetryCase* smallest_case(const Job& job, const Finding& finding) {
  const auto involved = [&](const RetryCase& one) {
    return std::ranges::all_of(finding.suspects, [&](const Suspect& suspect) {
      return finding.scope == Scope::kCluster || std::ranges::any_of(one.ranks, [&](int rank) {
               return suspect.rank ? rank == *suspect.rank
                                   : job.report.ranks[rank].node == suspect.node;
             });
    });
  };
  const auto size = [](const RetryCase& one) {
    return std::tuple(one.ranks.size(), one.busbw, one.spec.bytes);
  };
  const RetryCase* best = nullptr;
  const auto consider = [&](const RetryCase& one) {
    if (!involved(one) || (best != nullptr && size(*best) <= size(one))) return;
    if (std::ranges::all_of(one.ranks, [&](int rank) { return job.session.usable(rank); }))
      best = &one;
  };
  if (finding.kind == Kind::kSlow) {
    if (finding.evidence.value("share", 1.0) >= kFarTooSlow) return nullptr;
    for (const auto& [rank, link] : job.slowest_links) consider(link);
    return best;
  }
  for (const RetryCase& one : job.cases) {
    if ((one.kind == Kind::kCorruption) == (finding.kind == Kind::kCorruption)) consider(one);
  }
  return best;
}

// A retry that left a NIC of the failing case unused has cured nothing.
bool used_the_same_nics(const Job& job, const RetryCase& failing, const Team& team) {
  const auto by_node = [&](const std::vector<std::vector<std::string>>& nics) {
    std::set<std::pair<std::string, std::string>> all;
    for (size_t i = 0; i < nics.size(); ++i) {
      for (const auto& nic : nics[i]) all.emplace(job.report.ranks[failing.ranks[i]].node, nic);
    }
    return all;
  };
  return std::ranges::includes(by_node(nics_of(team)), by_node(failing.nics));
}

enum class Attempt { kPassed, kFailed, kOtherNics };

// Runs the case in fresh workers, with that feature off.
Attempt attempt(Job& job, const RetryCase& failing, const Feature* without) {
  Team team = make_team(job, failing.ranks);
  team.tentative = true;
  perform(job, {&team}, TaskKind::kCancel);
  team.failure.reset();
  team.setups = failing.setups;
  // Without GPUDirect, NCCL takes any NIC of the NUMA node. Ranks of one node must share one list.
  const bool pin = without == &kGpuDirect && count_nodes(job, failing) == failing.ranks.size();
  for (size_t i = 0; without != nullptr && i < team.setups.size(); ++i) {
    Environment& overrides = team.setups[i].overrides;
    overrides[without->variable] = without->off;
    if (pin && !failing.nics[i].empty())
      overrides["NCCL_IB_HCA"] = "=" + join(failing.nics[i], ",");
  }
  MeasureSpec spec = failing.spec;
  spec.sample_gpu = false;
  if (failing.kind == Kind::kCorruption) spec.checks = kCorruptionChecks;
  connect(job, {&team});
  measure(job, {{&team, spec}});
  disconnect(job, {&team});
  if (!team.ok()) return Attempt::kFailed;
  Measurement& reading = job.report.measurements.emplace_back(measurement_of(team, "retry"));
  set_time(reading, std::ranges::max(reading.rank_time_us));
  if (reading.wrong.value_or(0) > 0 || reading.busbw < 1.5 * failing.busbw) return Attempt::kFailed;
  return used_the_same_nics(job, failing, team) ? Attempt::kPassed : Attempt::kOtherNics;
}

void retry(Job& job, const Finding& finding, const RetryCase& failing) {
  // An attempt that hangs costs up to two set-up timeouts, and the run must still be closed.
  const auto has_time = [&] { return job.session.seconds_left() > 3 * job.limits.setup_timeout_s; };
  const std::string no_time = "too little is left of --deadline";
  if (!has_time()) return job.skip("differential retry", no_time);
  job.announce("retry: " + finding.id);
  Json& evidence = job.retry_evidence[finding_key(finding)];
  evidence = {{"retry", {{"ranks", failing.ranks.size()}, {"bytes", failing.spec.bytes}}}};
  // Otherwise the first switch would take the credit for a fault that had simply passed.
  const bool reproduced = attempt(job, failing, nullptr) == Attempt::kFailed;
  evidence["retry"]["reproduced"] = reproduced;
  if (!reproduced) return;
  for (const Feature* feature : likeliest_first(job, failing, finding)) {
    if (!has_time()) return job.skip("differential retry", no_time);
    const std::string setting = feature->variable + "=" + feature->off;
    job.announce("retry: with " + setting);
    const Attempt outcome = attempt(job, failing, feature);
    if (outcome == Attempt::kPassed) {
      evidence["cured_by"] = feature->name;
      evidence["retry"]["cure"] = setting;
      evidence["retry"]["points_to"] = feature->points_to;
      return;
    }
    evidence["retry"][outcome == Attempt::kFailed ? "no_cure" : "took_other_nics"].push_back(
        setting);
  }
}

}  // namespace

void retry_without_features(Job& job) {
  if (!job.on_gpu()) return;
  size_t retried = 0;
  for (const Finding& finding : job.symptoms()) {
    // A process that was killed, stopped or never set up has nothing to do with NCCL's features.
    const bool of_nccl = finding.kind != Kind::kLost && finding.kind != Kind::kConfig &&
                         finding.kind != Kind::kRegression && finding.id != "worker_frozen" &&
                         !finding.id.starts_with("window_") &&
                         !finding.evidence.contains("cured_by");
    const RetryCase* failing =
        of_nccl && finding.severity == Severity::kFail ? smallest_case(job, finding) : nullptr;
    if (failing == nullptr) continue;
    if (job.options.level == Level::kQuick) {
      return job.skip("differential retry", "not at level quick");
    }
    if (++retried > kMostFindingsRetried) {
      return job.skip("differential retry of further findings", "only the first three are retried");
    }
    retry(job, finding, *failing);
    job.complete({"retry"});
  }
}

}  // namespace diag
