// What the rails show besides faults: shortfalls that peers share, and what could not be judged.
#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "locate/stages/rails.hpp"

namespace diag::locate {

void RailStage::note_class_rates(StageNotes& notes) const {
  const double floor = plan_.options.link_floor_busbw.value_or(0);
  for (const auto& [hardware_class, class_rate] : class_rates()) {
    if (!falls_short(class_rate, class_rate.busbw)) continue;
    const std::vector<double> alone = search_.isolated_rates(hardware_class);
    double best = class_rate.busbw;
    for (const double rate : alone) best = std::max(best, rate);
    // One pair of a faster tier does not make up for the rest.
    if (best * kLinkThresholds.tier < class_rate.busbw) best = class_rate.busbw;
    const bool below_floor = best < floor;
    const double due =
        below_floor || !class_rate.expected_busbw ? floor : *class_rate.expected_busbw;
    const double ratio = best / due;
    Json evidence = {{"probe", "link"},
                     {"share", rounded_ratio(ratio)},
                     {"busbw", best},
                     {"quiet_readings", alone.size()}};
    if (class_rate.expected_busbw) evidence["expected_busbw"] = *class_rate.expected_busbw;
    if (floor > 0) evidence["floor_busbw"] = floor;
    if (!falls_short(class_rate, best)) {
      evidence["share"] = rounded_ratio(class_rate.busbw / best);
      notes.findings.push_back(congestion_finding(
          "link",
          fmt::format(
              "With all nodes at once, links reach {:.3g} GB/s. A pair alone reaches {:.3g} GB/s.",
              class_rate.busbw, best),
          std::move(evidence)));
      continue;
    }
    const bool fails = !alone.empty() && (below_floor || ratio < kExpectedFailRatio);
    notes.findings.push_back(make_finding(
        below_floor ? "below_floor" : "below_expected",
        {.severity = fails ? Severity::kFail : Severity::kWarn,
         .summary = fmt::format(
             "Even the cluster's good links reach only {:.3g} GB/s, {:.0f}% of {} {:.3g} GB/s{}.",
             best, 100 * ratio, below_floor ? "the floor of" : "the", due,
             below_floor ? "" : " that their ports and PCIe links should give"),
         .evidence = std::move(evidence),
         .symptom = {.probe = "link", .ratio = ratio}}));
  }
}

// A link of a design of its own is held to its own rate, at the efficiency that its partners have.
void RailStage::note_links_without_peers(StageNotes& notes) const {
  const PairResults& pair_results = search_.pair_results();
  const std::map<int, ClassRate> known = class_rates();
  std::set<std::string> unjudged;
  for (int endpoint = 0; endpoint < static_cast<int>(ranks_.size()); ++endpoint) {
    const std::vector<int>& own = pair_results.readings_of(endpoint);
    if (!pair_results.endpoints()[endpoint].active || std::ranges::any_of(own, [&](int i) {
          return pair_results.timed(pair_results.readings()[i]);
        })) {
      continue;
    }
    std::array<double, 2> best{};  // out and in, as shares of what is due
    double due_busbw = 0;
    bool has_rate = false;
    for (const int index : own) {
      const PairResult& reading = pair_results.readings()[index];
      const int peer = reading.pair.a + reading.pair.b - endpoint;
      const auto expected = topology_.expected_link(ranks_[endpoint], ranks_[peer]);
      has_rate |= reading.busbw.has_value();
      if (!reading.busbw || !expected) continue;
      const auto theirs = known.find(pair_results.endpoints()[peer].hardware_class);
      const bool is_measured = theirs != known.end() && theirs->second.expected_busbw;
      due_busbw =
          *expected * (is_measured
                           ? std::min(1.0, theirs->second.busbw / *theirs->second.expected_busbw)
                           : kExpectedFailRatio / kLinkThresholds.fail);
      for (const int way : {0, 1}) {
        double& kept = best[reading.pair.a == endpoint ? way : 1 - way];
        kept = std::max(kept, (*reading.busbw)[way] / due_busbw);
      }
    }
    const Suspect part = suspect(endpoint);
    if (has_rate && due_busbw == 0) unjudged.insert(part.node);
    const double ratio = std::ranges::min(best);
    if (due_busbw == 0 || ratio >= kLinkThresholds.fail) continue;
    notes.findings.push_back(make_finding(
        "below_expected",
        {.severity = finished_ ? Severity::kFail : Severity::kWarn,
         .scope = Scope::kNic,
         .suspects = {part},
         .summary = fmt::format("{} has no like peer, and reaches {:.0f}% of the {:.3g} GB/s that "
                                "its own link should give.",
                                label_of(part), 100 * ratio, due_busbw),
         .evidence = {{"probe", "link"},
                      {"share", rounded_ratio(ratio)},
                      {"busbw", ratio * due_busbw},
                      {"expected_busbw", due_busbw}},
         .action = "Run again beside nodes of its own design, and check its cable and PCIe link.",
         .symptom = {.probe = "link", .ratio = ratio}}));
  }
  if (unjudged.empty()) return;
  const std::vector<std::string> nodes(unjudged.begin(), unjudged.end());
  notes.gaps.push_back({"the speed of links of " + join_some(nodes),
                        "they have no like peer, and no known rate", nodes, Step::kRail,
                        Verdict::kIncomplete});
}

void RailStage::note_noise(StageNotes& notes) const {
  const Diagnosis& slow = search_.diagnosis(FaultMode::kSlow);
  if (search_.pair_results().readings().empty()) return;
  // A loss is named reliably once it lies two standard deviations below the limit.
  const double visible =
      rounded_ratio(1 - slow.thresholds.endpoint * std::exp(-2 * search_.pair_results().noise()));
  notes.smallest_visible_loss = visible;
  std::set<std::string> nodes;
  for (const int endpoint : slow.unproven) nodes.insert(suspect(endpoint).node);
  if (finished_) note_unproven(topology_, "link", nodes, visible, notes);
}

void RailStage::add_notes(StageNotes& notes) const {
  note_search(
      search_, topology_, "link", [&](int endpoint) { return suspect(endpoint); }, finished_,
      notes);
  per_nic_.add_notes(notes);
  if (!plan_.judge_speed) return;
  note_class_rates(notes);
  note_links_without_peers(notes);
  note_noise(notes);
  if (search_.pair_results().readings().empty()) return;
  const bool rates_known = std::ranges::all_of(
      class_rates(), [](const auto& one) { return one.second.expected_busbw.has_value(); });
  notes.gaps.push_back({fmt::format("a loss that all nodes share in {}latency or alltoall",
                                    rates_known ? "" : "link speed, "),
                        "there is no figure to hold them to, but each other"});
}

}  // namespace diag::locate
