#include "diagnose/rails.hpp"

#include <algorithm>
#include <cmath>

namespace diag::locate {

std::string Exclusions::side_of(int machine) const {
  const auto found = sides.find(machine);
  return found == sides.end() ? "" : found->second;
}

void Exclusions::add(const Roster& roster, const Fault& fault) {
  const auto machine = [&](const std::string& name) { return *roster.find_machine(name); };
  if (fault.scope == Scope::kBoundary) {
    for (const std::string& name : fault.groups[1])
      sides[machine(name)] += fault.groups[1].front() + "\n";
  } else if (fault.scope == Scope::kPath) {
    const Suspect& a = fault.suspects.front();
    const Suspect& b = fault.suspects.back();
    machine_pairs.insert(Pair{machine(a.node), machine(b.node)}.sorted());
    if (a.node == b.node) machines.insert(machine(a.node));
    for (const int first : roster.machines()[machine(a.node)].ranks) {
      for (const int second : roster.machines()[machine(b.node)].ranks) {
        if (a.rank.value_or(first) == first && b.rank.value_or(second) == second) {
          rank_pairs.insert(Pair{first, second}.sorted());
        }
      }
    }
  } else if (!fault.suspects.empty()) {
    const Suspect& suspect = fault.suspects.front();
    machines.insert(machine(suspect.node));
    for (const int rank : roster.machines()[machine(suspect.node)].ranks) {
      const bool named = suspect.rank ? suspect.rank == rank
                                      : !suspect.nic || suspect.nic == roster.suspect(rank).nic;
      if (named) ranks.insert(rank);
    }
  } else if (fault.symptom == Symptom::kUnreachable &&
             fault.evidence.contains("unreachable_ranks")) {
    for (const int rank : fault.evidence["unreachable_ranks"].get<std::vector<int>>()) {
      ranks.insert(rank);
      machines.insert(roster.members()[rank].machine);
    }
  }
}

RailStage::RailStage(Roster& roster, const PassPlan& plan, const Exclusions& exclusions)
    : roster_(roster),
      plan_(plan),
      inquiry_([&] {
        std::vector<End> ends = make_ends(exclusions);
        return Inquiry(std::move(ends), make_settings(exclusions));
      }()),
      pinning_(roster) {}

// Ends are of one kind if they have the same GPU, link rate and distance to their NIC. One that few
// others on its rail resemble is more likely degraded than different by design, so it is judged
// with the majority.
std::vector<End> RailStage::make_ends(const Exclusions& exclusions) {
  using Design = std::pair<std::string, std::pair<long, NicPlace>>;
  const auto design_of = [&](int rank) {
    const Member& member = roster_.members()[rank];
    return Design(member.model,
                  {std::lround(roster_.expected_link(rank).value_or(0)), member.nic_place});
  };
  std::map<int, std::map<Design, size_t>> designs;
  for (int rank = 0; rank < static_cast<int>(roster_.members().size()); ++rank) {
    ++designs[roster_.members()[rank].rail][design_of(rank)];
  }
  const auto judged_as = [&](int rank) {
    const std::map<Design, size_t>& counts = designs[roster_.members()[rank].rail];
    Design own = design_of(rank);
    size_t same_model = 0;
    for (const auto& [design, count] : counts) same_model += design.first == own.first ? count : 0;
    if (counts.at(own) > 1 && counts.at(own) * 4 >= same_model) return own;
    const auto weight = [&](const auto& entry) {
      return std::pair(same_model > 1 && entry.first.first == own.first, entry.second);
    };
    return std::max_element(counts.rbegin(), counts.rend(),
                            [&](const auto& a, const auto& b) { return weight(a) < weight(b); })
        ->first;
  };
  Numbering<std::pair<int, std::string>> pool;
  Numbering<Design> kind;
  std::vector<End> ends;
  ends_.resize(roster_.members().size());
  for (const Machine& machine : roster_.machines()) {
    for (const int rank : machine.ranks) {
      const Member& member = roster_.members()[rank];
      ends_[rank] = static_cast<int>(ends.size());
      ranks_.push_back(rank);
      ends.push_back({.pool = pool({member.rail, exclusions.side_of(member.machine)}),
                      .kind = kind(judged_as(rank)),
                      .active = !machine.dropped && !exclusions.ranks.contains(rank),
                      .ports = roster_.ports(rank)});
    }
  }
  return ends;
}

InquirySettings RailStage::make_settings(const Exclusions& exclusions) const {
  const Level level = plan_.options.level;
  InquirySettings settings{.survey_rounds = level == Level::kQuick ? 2 : 3,
                           .all_pairs = level == Level::kFull,
                           .seed = plan_.number,
                           .policies = hard_policies()};
  for (const auto& [a, b] : exclusions.rank_pairs)
    settings.avoided.insert(Pair{ends_[a], ends_[b]}.sorted());
  if (!plan_.judge_speed) return settings;
  settings.policies.push_back({.symptom = Symptom::kSlow,
                               .thresholds = kLinkThresholds,
                               .floor_busbw = plan_.options.link_floor_busbw.value_or(0)});
  settings.policies.push_back(latency_policy());
  return settings;
}

Policy RailStage::latency_policy() const {
  const bool tcp = roster_.over_tcp();
  return {Symptom::kLatency, tcp ? kTcpLatencyThresholds : kRdmaLatencyThresholds, !tcp};
}

std::map<int, RailStage::Norm> RailStage::norms() const {
  if (!plan_.judge_speed) return {};
  const Ledger& ledger = inquiry_.ledger();
  std::map<int, std::vector<double>> healthy;
  std::map<int, std::vector<double>> expected;
  for (const Reading& reading : ledger.readings()) {
    const auto [a, b] = reading.pair;
    if (!ledger.timed(reading) || ledger.load(reading.round) != Load::kSurvey) continue;
    const int kind = ledger.ends()[a].kind;
    healthy[kind].push_back(ledger.established(a)->busbw);
    if (const auto rate = roster_.expected_link(ranks_[a], ranks_[b]))
      expected[kind].push_back(*rate);
  }
  std::map<int, Norm> norms;
  for (const auto& [kind, rates] : healthy) {
    norms[kind].busbw = upper_median(rates);
    if (expected[kind].size() * 2 >= rates.size())
      norms[kind].expected_busbw = upper_median(expected[kind]);
  }
  return norms;
}

bool RailStage::falls_short(const Norm& norm, double busbw) const {
  return busbw < plan_.options.link_floor_busbw.value_or(0) ||
         busbw < kExpectedWarnShare * norm.expected_busbw.value_or(0);
}

void RailStage::ask_for_pins() {
  std::map<int, const EndFault*> by_rank;
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow}) {
    for (const EndFault& fault : inquiry_.explanation(symptom).ends)
      by_rank[ranks_[fault.end]] = &fault;
  }
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow}) {
    for (const Fault& fault : end_faults(symptom)) {
      const std::optional<int> rank = fault.suspects.front().rank;
      if (fault.scope != Scope::kNic || !rank) continue;
      std::vector<int> partners;
      for (const int end : by_rank.at(*rank)->partners) partners.push_back(ranks_[end]);
      pinning_.add(*rank, std::move(partners),
                   inquiry_.ledger().established(ends_[*rank]).value_or(Baseline{}).busbw);
    }
  }
}

std::optional<Round> RailStage::next() {
  if (finished_) return std::nullopt;
  batch_ = inquiry_.next();
  if (!batch_) {
    for (const auto& [kind, norm] : norms()) {
      if (falls_short(norm, norm.busbw)) inquiry_.check_in_quiet(kind);
    }
    batch_ = inquiry_.next();
  }
  if (!batch_) {
    ask_for_pins();
    std::optional<Round> pinned = pinning_.next(transfer_time_s(plan_.options.level, Load::kQuiet));
    finished_ = !pinned;
    return pinned;
  }
  Round round{.step = batch_->load == Load::kSurvey ? "rail" : "follow_up",
              .transfer_s = transfer_time_s(plan_.options.level, batch_->load)};
  round.probes.reserve(batch_->pairs.size());
  for (const auto& [a, b] : batch_->pairs) {
    round.probes.push_back({ProbeKind::kLink,
                            {ranks_[a], ranks_[b]},
                            {},
                            roster_.expected_link(ranks_[a], ranks_[b])});
  }
  return round;
}

void RailStage::record(const Round& round, const std::vector<ProbeResult>& results) {
  if (!batch_) return pinning_.record(results);
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t side = 0; side < std::min<size_t>(results[i].paths.size(), 2); ++side) {
      const int rank = round.probes[i].ranks[side];
      if (roster_.learn(rank, results[i].paths[side]))
        inquiry_.set_ports(ends_[rank], roster_.ports(rank));
    }
  }
  inquiry_.replace_policy(latency_policy());
  inquiry_.record(*batch_, readings_of(*batch_, results));
}

void RailStage::drop(int machine) {
  for (const int rank : roster_.machines()[machine].ranks) inquiry_.drop(ends_[rank]);
  finished_ = false;
}

void RailStage::revisit(int machine, bool failed) {
  std::vector<int> ends;
  for (const int rank : roster_.machines()[machine].ranks) ends.push_back(ends_[rank]);
  inquiry_.revisit(ends, failed);
  finished_ = false;
}

std::vector<Pair> RailStage::dips() const {
  std::vector<Pair> pairs;
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kSlow}) {
    if (symptom == Symptom::kSlow && inquiry_.congestion()) continue;
    for (const PathFault& dip : inquiry_.explanation(symptom).recovered) {
      pairs.push_back({ranks_[dip.pair.a], ranks_[dip.pair.b]});
    }
  }
  return pairs;
}

}  // namespace diag::locate
