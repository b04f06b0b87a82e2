#include "locate/stages/world.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace diag::locate {
namespace {

constexpr int kRetreats = 2;

// Which half each quarter of the ring joins. Any two quarters share one of these halves, and
// neighbours one of the first four.
constexpr std::array<std::array<int, 4>, 3> kHalvings = {
    {{0, 0, 1, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}}};

std::vector<int> ring_of(const Topology& topology, const std::vector<int>& ranks) {
  std::vector<int> nodes;
  std::set<int> seen;
  for (const int rank : ranks) {
    const int node = topology.ranks()[rank].node;
    if (seen.insert(node).second) nodes.push_back(node);
  }
  return nodes;
}

Exclusions all_but(const Topology& topology, const std::vector<int>& nodes) {
  Exclusions exclusions;
  for (int node = 0; node < static_cast<int>(topology.nodes().size()); ++node)
    exclusions.nodes.insert(node);
  for (const int node : nodes) exclusions.nodes.erase(node);
  return exclusions;
}

// NCCL runs a ring on each NIC that it uses, and Gloo one in all. The poorest node sets the pace.
double predict_busbw(const Topology& topology, const RailStage& rails, const WorldReading& world) {
  std::map<int, std::set<std::string>> used;
  for (size_t i = 0; i < world.paths.size(); ++i) {
    const std::vector<std::string>& nics = world.paths[i].nics;
    used[topology.ranks()[world.ranks[i]].node].insert(nics.begin(), nics.end());
  }
  double slowest = HUGE_VAL;
  for (const int node : ring_of(topology, world.ranks)) {
    std::map<std::vector<std::string>, double> links;
    for (const int rank : topology.nodes()[node].ranks) {
      std::vector<std::string> nics = topology.ranks()[rank].nics;
      if (!topology.traits().on_gpus) nics.clear();
      const auto is_used = [&](const std::string& nic) { return used[node].contains(nic); };
      if (!nics.empty() && !used[node].empty() && std::ranges::none_of(nics, is_used)) continue;
      links[nics] = std::max(links[nics], rails.healthy_busbw(rank).value_or(0));
    }
    double total = 0;
    for (const auto& [nics, busbw] : links) total += busbw;
    slowest = std::min(slowest, total);
  }
  return slowest;
}

}  // namespace

WorldStage::WorldStage(const Topology& topology, const CyclePlan& plan, RailStage& rails,
                       const WorldReading& world, std::optional<double> nvlink_busbw)
    : topology_(topology),
      rails_(rails),
      transfer_s_(transfer_time_s(plan.options.level, Load::kSurvey)),
      busbw_(world.busbw.value()),
      predicted_busbw_(
          std::min(predict_busbw(topology, rails, world), nvlink_busbw.value_or(HUGE_VAL))),
      settings_(world.settings),
      nodes_(ring_of(topology, world.ranks)),
      slow_(nodes_),
      pairs_(topology, plan, all_but(topology, nodes_), rails, ProbeKind::kRing),
      finished_(nodes_.size() < 2 || !falls_short_of(predicted_busbw_)) {}

// The same all_reduce on pairs of nodes corrects a prediction that is too high for this machine.
double WorldStage::reference_busbw() const {
  double busbw = predicted_busbw_;
  for (const int node : nodes_) busbw = std::min(busbw, pairs_.healthy_busbw(node).value_or(busbw));
  return busbw;
}

bool WorldStage::falls_short_of(double busbw) const {
  return busbw_ < busbw * (topology_.over_tcp() ? kTcpWorldBisectRatio : kWorldBisectRatio);
}

bool WorldStage::is_explained_by_rails() const {
  return std::ranges::any_of(rails_.faults(), [&](const Fault& fault) {
    return fault.severity == Severity::kFail &&
           std::ranges::all_of(fault.suspects, [&](const Suspect& suspect) {
             return std::ranges::count(nodes_, topology_.find_node(suspect.node)) > 0;
           });
  });
}

std::optional<Round> WorldStage::halve() {
  for (; split_ < kHalvings.size(); ++split_) {
    halves_.assign(2, {});
    for (size_t i = 0; i < slow_.size(); ++i)
      halves_[kHalvings[split_][4 * i / slow_.size()]].push_back(slow_[i]);
    std::erase_if(halves_, [](const std::vector<int>& nodes) { return nodes.size() < 2; });
    Round round{.step = Step::kFollowUp, .transfer_s = transfer_s_};
    for (const std::vector<int>& nodes : halves_) {
      Probe& probe = round.probes.emplace_back(Probe{.kind = ProbeKind::kRing});
      for (const int node : nodes)
        std::ranges::copy(topology_.nodes()[node].ranks, std::back_inserter(probe.ranks));
    }
    if (!round.probes.empty()) return round;
  }
  return std::nullopt;
}

std::optional<Round> WorldStage::narrow() {
  if (auto round = slow_.size() > 2 ? halve() : std::nullopt) return round;
  // The last half may have been slow by chance.
  if (wider_.empty() || ++retreats_ > kRetreats) return std::nullopt;
  slow_ = std::exchange(wider_, {});
  split_ = 0;
  handed_to_rails_ = handed_to_pairs_ = false;
  return halve();
}

std::optional<Round> WorldStage::next() {
  halves_.clear();
  if (finished_) return std::nullopt;
  std::optional<Round> round;
  if (!is_explained_by_rails()) {
    // A path that only a collective shows crosses rails.
    if (handed_to_rails_ && !std::exchange(handed_to_pairs_, true))
      pairs_.survey_between(slow_[0], slow_[1]);
    round = pairs_.next();
    if (!round && pairs_.faults().empty() && falls_short_of(reference_busbw())) round = narrow();
  }
  finished_ = !round;
  return round;
}

void WorldStage::record(const Round& round, const std::vector<ProbeResult>& results) {
  const auto hand_to_rails = [&](int first, int second) {
    slow_ = {first, second};
    handed_to_rails_ = true;
    rails_.survey_between(first, second);
  };
  // The part that holds the bottleneck is about as slow as the whole was.
  if (halves_.empty()) pairs_.record(round, results);
  double slowest = std::sqrt(busbw_ * reference_busbw());
  std::optional<size_t> found;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].busbw.empty() || results[i].busbw.front() >= slowest) continue;
    slowest = results[i].busbw.front();
    found = i;
  }
  if (!halves_.empty()) split_ = found ? 0 : split_ + 1;
  if (!found || handed_to_rails_ || !falls_short_of(reference_busbw())) return;
  const std::vector<int> nodes = ring_of(topology_, round.probes[*found].ranks);
  wider_ = slow_;
  if (nodes.size() == 2) return hand_to_rails(nodes[0], nodes[1]);
  slow_ = nodes;
}

void WorldStage::drop(int node) {
  pairs_.drop(node);
  std::erase(wider_, node);
  if (!handed_to_rails_) std::erase(slow_, node);
}

std::vector<Fault> WorldStage::faults() const {
  return handed_to_rails_ && is_explained_by_rails() ? std::vector<Fault>() : pairs_.faults();
}

void WorldStage::add_notes(StageNotes& notes) const {
  if (!falls_short_of(predicted_busbw_) || nodes_.size() < 2 || is_explained_by_rails()) return;
  pairs_.add_notes(notes);
  if (!pairs_.faults().empty()) return;
  if (!topology_.traits().on_gpus) {
    return notes.gaps.push_back(
        {"the speed of an all_reduce over all nodes",
         fmt::format("it reached {:.0f}% of the links' rate, no path was found to slow it, and on "
                     "the cpu backend the processors may",
                     100 * busbw_ / predicted_busbw_)});
  }
  const double due_busbw =
      busbw_ < kWorldWarnRatio * reference_busbw() ? reference_busbw() : predicted_busbw_;
  if (busbw_ >= kWorldWarnRatio * reference_busbw() && busbw_ >= kWorldFailRatio * predicted_busbw_)
    return;
  const bool fails = finished_ && busbw_ < kWorldFailRatio * reference_busbw();
  Finding finding = make_finding(
      "slow_world", {.severity = fails ? Severity::kFail : Severity::kWarn,
                     .summary = fmt::format(
                         "An all_reduce over {} nodes reaches {:.3g} GB/s, {:.0f}% of the "
                         "{:.3g} GB/s that the pairs predict, and no path was found to slow it.",
                         nodes_.size(), busbw_, 100 * busbw_ / due_busbw, due_busbw),
                     .evidence = {{"busbw", busbw_},
                                  {"predicted_busbw", due_busbw},
                                  {"share", rounded_ratio(busbw_ / due_busbw)}},
                     .symptom = {.probe = "world all_reduce", .worth_retrying = false}});
  if (!settings_.empty()) {
    finding.summary += fmt::format(" The pairs ran without {}.", join(settings_));
    finding.evidence["settings"] = settings_;
    finding.remedy = Remedy::kFixConfig;
  }
  notes.findings.push_back(std::move(finding));
}

}  // namespace diag::locate
