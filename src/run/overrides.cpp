#include "run/overrides.hpp"

#include <functional>
#include <set>

#include "base/text.hpp"
#include "report/settings.hpp"

namespace diag::run {
namespace {

using Harms = std::function<bool(const Node&, const std::string& name)>;

bool any_value(const Node&, const std::string&) { return true; }
bool no_value(const Node&, const std::string&) { return false; }
bool turned_on(const Node& node, const std::string& name) {
  return number_setting_of(node, name) != 0;
}

Harms below(int64_t least) {
  return [=](const Node& node, const auto& name) { return number_setting_of(node, name) < least; };
}

// The probes are broadcasts and all_reduces.
Harms without(const char* choice) {
  return [=](const Node& node, const auto& name) {
    const std::string list = *setting_of(node, name);
    return !list_allows(list, "broadcast", choice) || !list_allows(list, "allreduce", choice);
  };
}

struct Hazard {
  Override replacement;
  Harms harms;  // asked only where it is set
};

constexpr const char* kCapsSpeed = "it can hold a link below its rate, which would hide a slow one";
constexpr const char* kMustAgree = "the nodes differ in it, and ranks that disagree can hang";

// No more is changed than must be, since plugins such as gIB refuse some values.
std::vector<Hazard> hazards(const RunOptions& options) {
  std::vector<Hazard> all = {
      {{"NCCL_COMM_ID", "", Reach::kEverything, "it gives every communicator one address"},
       any_value},
      {{"NCCL_GRAPH_FILE", "/dev/null", Reach::kPartialNodes, "it fits only whole nodes"},
       any_value},
  };
  if (options.bench) return all;
  all.insert(
      all.end(),
      {{{"NCCL_COMM_BLOCKING", "1", Reach::kEverything, "it adds a thread to every operation"},
        below(1)},
       {{"NCCL_OOB_NET_ENABLE", "0", Reach::kEverything,
         "set-up would depend on one NIC, whose fault would then stop all of its node's GPUs"},
        turned_on},
       {{"NCCL_ALGO", "Ring", Reach::kProbes, "it leaves the probes no algorithm"},
        without("Ring")},
       {{"NCCL_PROTO", "Simple", Reach::kProbes, kCapsSpeed}, without("Simple")}});
  // Ranks that share a GPU must stay small, and their speed means nothing.
  if (options.share_gpu) return all;
  for (const auto& [name, least] : {std::pair{"NCCL_MAX_CTAS", 32},
                                    {"NCCL_MAX_NCHANNELS", 32},
                                    {"NCCL_MAX_NRINGS", 32},
                                    {"NCCL_NVLS_NCHANNELS", 16},
                                    {"NCCL_NTHREADS", 512},
                                    {"NCCL_BUFFSIZE", 4 << 20}}) {
    all.push_back({{name, "", Reach::kProbes, kCapsSpeed}, below(least)});
  }
  for (const char* name : {"NCCL_MIN_CTAS", "NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS"}) {
    all.push_back({{name, "", Reach::kProbes, kMustAgree}, no_value});
  }
  return all;
}

std::optional<Override> override_for(const Report& report, const Hazard& hazard) {
  Override chosen = hazard.replacement;
  std::set<std::optional<std::string>> values;
  for (const Node& node : report.nodes) {
    if (!node.host) continue;  // its facts were not read
    const auto value = *values.insert(setting_of(node, chosen.name)).first;
    if (!value) continue;
    chosen.site_value = *value;
    if (hazard.harms(node, chosen.name)) return chosen;
  }
  if (values.size() < 2 || chosen.reach != Reach::kProbes) return std::nullopt;
  chosen.reason = kMustAgree;
  return chosen;
}

// A barrier is an all_reduce, and from 2.24 NCCL no longer falls back to a ring for it.
std::optional<Override> barrier_override(const Report& report, const BenchOptions& bench) {
  const auto list = setting_of(report.nodes.at(0), "NCCL_ALGO");
  if (!list || bench.collective == Collective::kAllReduce || report.run.libraries.empty() ||
      older_than(report.run.libraries[0].version, "2.24") ||
      list_allows(*list, "allreduce", "Ring") || list_allows(*list, "allreduce", "Tree")) {
    return std::nullopt;
  }
  return Override{"NCCL_ALGO", *list + ";allreduce:Ring", Reach::kEverything,
                  "it leaves the barriers no algorithm", *list};
}

bool has_feature(const Report& report, const Node& node, NcclFeature feature) {
  if (feature == NcclFeature::kPeerToPeer) return node.gpus.size() > 1;
  if (report.nodes.size() < 2 || node.gpus.empty()) return false;
  return feature == NcclFeature::kMultiNodeNvlink ? node.gpus[0].clique.has_value()
                                                  : !node.rdma.empty();
}

}  // namespace

std::vector<Override> choose_overrides(const Report& report, const RunOptions& options) {
  std::vector<Override> chosen;
  for (const Hazard& hazard : hazards(options)) {
    if (auto one = override_for(report, hazard)) chosen.push_back(std::move(*one));
  }
  if (auto one = options.bench ? barrier_override(report, *options.bench) : std::nullopt) {
    chosen.push_back(std::move(*one));
  }
  return chosen;
}

Finding describe_overrides(const std::vector<Override>& overrides) {
  constexpr std::array kPlaces = {"everywhere", "in the probes", "for parts of nodes"};
  Finding finding = make_finding("run_settings_overridden", {});
  std::vector<std::string> sentences;
  for (const Override& one : overrides) {
    const char* place = kPlaces.at(static_cast<size_t>(one.reach));
    sentences.push_back(fmt::format("{}={} was replaced by {} {}: {}.", one.name, one.site_value,
                                    one.value.empty() ? "NCCL's default" : one.value, place,
                                    one.reason));
    finding.evidence["overrides"].push_back(
        {{"setting", one.name}, {"value", one.site_value}, {"used", one.value}, {"where", place}});
  }
  finding.summary = join(sentences, " ");
  return finding;
}

std::vector<Gap> features_turned_off(const Report& report) {
  using enum NcclFeature;
  std::vector<Gap> gaps;
  for (const NcclFeature feature : {kPeerToPeer, kMultiNodeNvlink, kRdma, kGpuDirect}) {
    std::map<std::string, std::vector<std::string>> nodes_by_setting;
    for (const Node& node : report.nodes) {
      const auto setting = setting_against(node, feature);
      if (setting && has_feature(report, node, feature))
        nodes_by_setting[*setting].push_back(node.name);
    }
    for (const auto& [setting, nodes] : nodes_by_setting) {
      gaps.push_back(
          {name_of(feature) + " on " + join_some(nodes), setting + " turns it off", nodes});
    }
  }
  return gaps;
}

}  // namespace diag::run
