#include <algorithm>

#include "base/text.hpp"
#include "locate/stages/stage.hpp"

// What a search saw that blames no one.
namespace diag::locate {
namespace {

constexpr size_t kExamples = 16;

std::string pair_name(Pair pair, const EndpointNamer& name) {
  return fmt::format("{} and {}", label_of(name(pair.a)), label_of(name(pair.b)));
}

Json examples_of(std::vector<std::string> names) {
  if (names.size() > kExamples) names.resize(kExamples);
  return names;
}

// Untried ones can be left out, where those that were tried have shown them to be congestion.
std::vector<std::string> unconfirmed_in(const Diagnosis& diagnosis, const EndpointNamer& name,
                                        bool with_untried) {
  std::vector<std::string> names;
  const auto counts = [&](const FaultMetrics& metrics) {
    return !metrics.confirmed && (with_untried || metrics.isolated_readings > 0);
  };
  for (const EndpointFault& fault : diagnosis.endpoints) {
    if (counts(fault.metrics)) names.push_back(label_of(name(fault.endpoint)));
  }
  for (const PathFault& fault : diagnosis.paths) {
    if (counts(fault.metrics)) names.push_back(pair_name(fault.pair, name));
  }
  for (const Boundary& split : diagnosis.boundaries) {
    if (!counts(split.metrics)) continue;
    names.push_back(fmt::format("between groups of {} and {} nodes", split.sides[0].size(),
                                split.sides[1].size()));
  }
  for (const PairingGroupFault& pairing_group : diagnosis.pairing_groups) {
    if (!counts(pairing_group.metrics)) continue;
    names.push_back(fmt::format("{} and its like on {} nodes",
                                label_of(name(pairing_group.endpoints.front())),
                                pairing_group.endpoints.size() - 1));
  }
  return names;
}

void note_failures(const PairSearch& search, const std::string& probe, const EndpointNamer& name,
                   bool finished, StageNotes& notes) {
  const Diagnosis& failures = search.diagnosis(FaultMode::kUnreachable);
  if (const auto open = unconfirmed_in(failures, name, true); !open.empty()) {
    notes.findings.push_back(make_finding(
        "unreachable_unconfirmed",
        {// Once the retests are spent, the failures are certain even though their cause is not.
         .severity = finished ? Severity::kFail : Severity::kWarn,
         .summary = fmt::format("Some {} probes failed, and the cause was not singled out: {}.",
                                probe, join_some(open, 4)),
         .evidence = {{"probe", probe}, {"count", open.size()}, {"open", examples_of(open)}},
         .symptom = {.probe = probe}}));
  }
  if (failures.recovered.empty()) return;
  std::vector<std::string> pairs;
  pairs.reserve(failures.recovered.size());
  for (const PathFault& fault : failures.recovered) pairs.push_back(pair_name(fault.pair, name));
  notes.findings.push_back(make_finding(
      "unreachable_once",
      {.summary = fmt::format("A {} probe failed and then worked when repeated: {}.", probe,
                              join_some(pairs, 4)),
       .evidence = {{"probe", probe}, {"count", pairs.size()}, {"pairs", examples_of(pairs)}},
       .symptom = {.probe = probe}}));
}

}  // namespace

Finding congestion_finding(const std::string& probe, std::string summary, Json evidence) {
  return make_finding("congestion", {.summary = std::move(summary),
                                     .evidence = std::move(evidence),
                                     .symptom = {.probe = probe}});
}

void note_search(const PairSearch& search, const std::string& probe, const EndpointNamer& name,
                 bool finished, StageNotes& notes) {
  note_failures(search, probe, name, finished, notes);
  const Diagnosis& slow = search.diagnosis(FaultMode::kSlow);
  const auto stayed = static_cast<size_t>(
      std::count_if(slow.paths.begin(), slow.paths.end(),
                    [](const PathFault& fault) { return fault.metrics.isolated_readings > 0; }));
  const bool mostly_recovered = finished && slow.recovered.size() >= 3 * (stayed + 1);
  if (const auto open = unconfirmed_in(slow, name, !mostly_recovered); !open.empty()) {
    notes.findings.push_back(make_finding(
        "slow_unconfirmed",
        {.summary =
             fmt::format("Some {} readings were low, and were not retested enough to tell why: {}.",
                         probe, join_some(open, 4)),
         .evidence = {{"probe", probe}, {"count", open.size()}, {"open", examples_of(open)}},
         .symptom = {.probe = probe}}));
  } else if (const auto untried = unconfirmed_in(slow, name, true); !untried.empty()) {
    notes.gaps.push_back({fmt::format("{} low {} readings, alone", untried.size(), probe),
                          "the worse ones were fine when retested alone"});
  }
  if (const std::optional<Congestion>& congestion = search.congestion()) {
    notes.findings.push_back(congestion_finding(
        probe,
        fmt::format("With {} {} probes at once, {} reach only about {:.0f}% of the healthy rate. "
                    "Retested under less load, such pairs are fine.",
                    congestion->of_pairs, probe, congestion->pairs, 100 * congestion->ratio),
        {{"probe", probe},
         {"share", rounded_ratio(congestion->ratio)},
         {"slow_pairs", congestion->pairs},
         {"concurrent_pairs", congestion->of_pairs}}));
  } else if (!slow.recovered.empty()) {
    double lowest = 1;
    std::vector<std::string> pairs;
    for (const PathFault& dip : slow.recovered) {
      lowest = std::min(lowest, dip.metrics.ratio);
      pairs.push_back(pair_name(dip.pair, name));
    }
    notes.findings.push_back(make_finding(
        "dip", {.summary = fmt::format(
                    "The {} rate dipped to {:.0f}% at worst, and was fine when retested: {}.",
                    probe, 100 * lowest, join_some(pairs, 2)),
                .evidence = {{"probe", probe},
                             {"share", rounded_ratio(lowest)},
                             {"count", pairs.size()},
                             {"pairs", examples_of(pairs)}},
                .symptom = {.probe = probe}}));
  }
}

}  // namespace diag::locate
