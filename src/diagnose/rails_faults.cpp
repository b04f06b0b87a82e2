#include <algorithm>

#include "base/text.hpp"
#include "diagnose/rails.hpp"

// From ends that are at fault to the NICs, GPUs and nodes that they stand for.
namespace diag::locate {
namespace {

// The worst of several faults, standing for all of them.
Fault merged(const std::vector<Fault>& faults) {
  Fault worst = *std::min_element(faults.begin(), faults.end(), [](const Fault& a, const Fault& b) {
    return a.extent.share < b.extent.share;
  });
  worst.evidence = Json::object();
  for (const Fault& fault : faults) {
    worst.extent.direction = combined(worst.extent.direction, fault.extent.direction);
    worst.severity = std::max(worst.severity, fault.severity);
    const Suspect& suspect = fault.suspects.front();
    Json part = {{"rank", *suspect.rank}};
    if (suspect.nic) part["nic"] = *suspect.nic;
    if (!is_hard(fault.symptom)) part["share"] = rounded_share(fault.extent.share);
    worst.evidence["parts"].push_back(std::move(part));
  }
  return worst;
}

// A node that is a little slow throughout, as when alone on its switch, must not hide one bad NIC.
std::vector<std::vector<std::string>> alike_nics(
    const std::map<std::vector<std::string>, std::vector<Fault>>& by_nics) {
  std::vector<double> shares;
  shares.reserve(by_nics.size());
  for (const auto& [nics, own] : by_nics) shares.push_back(own.front().extent.share);
  const double usual = upper_median(shares);
  std::vector<std::vector<std::string>> alike;
  for (const auto& [nics, own] : by_nics) {
    const bool stands_out =
        usual >= kLinkThresholds.fail && own.front().extent.share < kLinkThresholds.tier * usual;
    if (!stands_out) alike.push_back(nics);
  }
  return alike;
}

}  // namespace

std::vector<Fault> RailStage::end_faults(Symptom symptom) const {
  const Explanation& explanation = inquiry_.explanation(symptom);
  const Ledger& ledger = inquiry_.ledger();
  // By machine, then by the NICs that the ranks use.
  std::map<int, std::map<std::vector<std::string>, std::vector<Fault>>> found;
  const auto nics_of = [&](int rank) {
    const std::vector<std::string>& nics = roster_.members()[rank].nics;
    return nics.empty() ? std::vector{std::to_string(rank)} : nics;
  };
  std::set<int> doubted;
  for (const EndFault& end : explanation.ends) {
    doubted.insert(end.end);
    if (!end.extent.confirmed) continue;
    const int rank = ranks_[end.end];
    Fault fault{.symptom = symptom,
                .scope = Scope::kNic,
                .severity = severity_of(end.extent, explanation.thresholds),
                .probe = "link",
                .extent = end.extent,
                .suspects = {suspect(end.end)}};
    for (const int partner : end.partners)
      fault.evidence["partners"].push_back(label_of(suspect(partner)));
    if (const auto expected = roster_.expected_link(rank); expected && symptom == Symptom::kSlow) {
      fault.evidence["expected_busbw"] = *expected;
    }
    if (const auto gpu = fault.suspects.front().gpu) {
      fault.note = fmt::format("Its GPU, {}, is on the same way and was not ruled out.", *gpu);
    }
    if (symptom != Symptom::kLatency) pinning_.narrow(rank, fault);
    found[roster_.members()[rank].machine][nics_of(rank)].push_back(std::move(fault));
  }

  std::vector<Fault> faults;
  for (auto& [machine, by_nics] : found) {
    std::set<std::vector<std::string>> tested;
    std::set<std::vector<std::string>> fine_for_some;
    for (const int rank : roster_.machines()[machine].ranks) {
      if (ledger.readings_of(ends_[rank]).empty()) continue;
      tested.insert(nics_of(rank));
      if (!doubted.contains(ends_[rank])) fine_for_some.insert(nics_of(rank));
    }
    const std::vector<std::vector<std::string>> alike = alike_nics(by_nics);
    // A small loss on the whole node lies near the limit, so it may show on only some rails.
    const bool all_small =
        std::all_of(alike.begin(), alike.end(), [&own = by_nics](const auto& nics) {
          return own[nics].front().severity == Severity::kWarn;
        });
    if (alike.size() > 1 && (all_small || by_nics.size() * 4 >= tested.size() * 3)) {
      std::vector<Fault> all;
      for (const std::vector<std::string>& nics : alike) {
        all.insert(all.end(), by_nics[nics].begin(), by_nics[nics].end());
        by_nics.erase(nics);
      }
      Fault& node = faults.emplace_back(merged(all));
      node.scope = Scope::kNode;
      node.suspects = {{roster_.machines()[machine].name}};
      node.note = fmt::format("It is so on {} of its {} rails.", alike.size(), tested.size());
    }
    for (auto& [nics, own] : by_nics) {
      if (fine_for_some.contains(nics) && roster_.on_gpus()) {
        for (Fault& fault : own) {
          fault.scope = Scope::kGpu;
          fault.suspects.front().nic.reset();
          fault.note = "Another GPU is fine through the same NIC.";
        }
      } else if (own.size() > 1) {
        Fault shared = merged(own);
        shared.suspects = {
            {.node = shared.suspects.front().node, .nic = shared.suspects.front().nic}};
        shared.note = fmt::format("It is so for {} ranks that use it.", own.size());
        own = {std::move(shared)};
      }
      faults.insert(faults.end(), own.begin(), own.end());
    }
  }
  return faults;
}

std::string RailStage::rail_name(int pool) const {
  const std::vector<End>& ends = inquiry_.ledger().ends();
  std::set<std::optional<std::string>> nics;
  int rail = 0;
  for (size_t end = 0; end < ends.size(); ++end) {
    if (ends[end].pool != pool) continue;
    rail = roster_.members()[ranks_[end]].rail;
    nics.insert(suspect(static_cast<int>(end)).nic);
  }
  const bool one_name = nics.size() == 1 && *nics.begin();
  return one_name ? fmt::format("rail {} ({})", rail, **nics.begin())
                  : fmt::format("rail {}", rail);
}

std::vector<Fault> RailStage::faults() const {
  const std::vector<End>& ends = inquiry_.ledger().ends();
  std::set<int> pools;
  for (const Reading& reading : inquiry_.ledger().readings())
    pools.insert(ends[reading.pair.a].pool);
  std::vector<Fault> faults;
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow, Symptom::kLatency}) {
    const Explanation& explanation = inquiry_.explanation(symptom);
    for (Fault& fault : end_faults(symptom)) faults.push_back(std::move(fault));
    for (Fault& fault : fabric_faults(
             explanation, symptom, "link", [&](int end) { return suspect(end); },
             [&](int pool) { return rail_name(pool); }, pools.size())) {
      for (const PoolFault& pool : explanation.pools) {
        const bool its_own = fault.scope == Scope::kCluster ||
                             fault.evidence.value("rail", "") == rail_name(pool.pool);
        if (symptom != Symptom::kUnreachable || !its_own) continue;
        for (const int end : pool.ends) fault.evidence["unreachable_ranks"].push_back(ranks_[end]);
      }
      faults.push_back(std::move(fault));
    }
  }
  const double floor = plan_.options.link_floor_busbw.value_or(0);
  for (Fault& fault : faults) {
    const Extent& extent = fault.extent;
    if (fault.symptom != Symptom::kSlow || extent.reached >= floor ||
        extent.reached / extent.share < floor)
      continue;
    fault.severity = Severity::kFail;
    fault.evidence["floor_busbw"] = floor;
    fault.note += fmt::format("{}That is below the floor of {:.3g} GB/s.",
                              fault.note.empty() ? "" : " ", floor);
  }
  return faults;
}

void RailStage::remark_on_norms(Remarks& remarks) const {
  const double floor = plan_.options.link_floor_busbw.value_or(0);
  for (const auto& [kind, norm] : norms()) {
    if (!falls_short(norm, norm.busbw)) continue;
    const std::vector<double> alone = inquiry_.quiet_rates(kind);
    double best = norm.busbw;
    for (const double rate : alone) best = std::max(best, rate);
    // One pair of a faster tier does not make up for the rest.
    if (best * kLinkThresholds.tier < norm.busbw) best = norm.busbw;
    const bool below_floor = best < floor;
    const double due = below_floor || !norm.expected_busbw ? floor : *norm.expected_busbw;
    const double share = best / due;
    Json evidence = {{"probe", "link"},
                     {"share", rounded_share(share)},
                     {"busbw", best},
                     {"quiet_readings", alone.size()}};
    if (norm.expected_busbw) evidence["expected_busbw"] = *norm.expected_busbw;
    if (floor > 0) evidence["floor_busbw"] = floor;
    if (!falls_short(norm, best)) {
      evidence["share"] = rounded_share(norm.busbw / best);
      remarks.findings.push_back(congestion_finding(
          fmt::format(
              "With all nodes at once, links reach {:.3g} GB/s. A pair alone reaches {:.3g} GB/s.",
              norm.busbw, best),
          std::move(evidence)));
      continue;
    }
    const bool fails = !alone.empty() && (below_floor || share < kExpectedFailShare);
    remarks.findings.push_back(
        {.id = below_floor ? "below_floor" : "below_expected",
         .severity = fails ? Severity::kFail : Severity::kWarn,
         .summary = fmt::format(
             "Even the cluster's good links reach only {:.3g} GB/s, {:.0f}% of {} {:.3g} GB/s{}.",
             best, 100 * share, below_floor ? "the floor of" : "the", due,
             below_floor ? "" : " that their ports and PCIe links should give"),
         .evidence = std::move(evidence),
         .action = "No one node is at fault. Check what all share: GPUDirect RDMA, ACS and IOMMU "
                   "settings, the network plugin, the MTU and the fabric's flow control."});
  }
}

void RailStage::remark(Remarks& remarks) const {
  remark_on(
      inquiry_, "link", [&](int end) { return suspect(end); }, finished_, remarks);
  remark_on_norms(remarks);
  pinning_.remark(remarks);
  const double seen_below = inquiry_.explanation(Symptom::kSlow).thresholds.end;
  if (plan_.judge_speed && seen_below < kLinkThresholds.tier) {
    remarks.gaps.push_back(
        {fmt::format("losses of less than {:.0f}% on a link", 100 * (1 - seen_below)),
         "healthy readings vary by as much"});
  }
}

}  // namespace diag::locate
