#include "diagnose/inquiry.hpp"

#include <algorithm>
#include <utility>

#include "diagnose/pairing.hpp"

namespace diag::locate {
namespace {

// Each may cost a whole timeout. One dead end takes one, and a cut trunk several.
constexpr int kFailureRounds = 12;
constexpr int kJoinRounds = 6;

}  // namespace

Inquiry::Inquiry(std::vector<End> ends, InquirySettings settings)
    : ledger_(std::move(ends), settings.band),
      settings_(std::move(settings)),
      wanted_since_(ledger_.ends().size()),
      fill_attempts_(ledger_.ends().size()) {
  for (int end = 0; end < static_cast<int>(ledger_.ends().size()); ++end) {
    if (ledger_.ends()[end].active) pools_[ledger_.ends()[end].pool].push_back(end);
  }
  survey_rounds_ = settings_.survey_rounds;
  for (const auto& [pool, members] : pools_) {
    if (!settings_.all_pairs) break;
    survey_rounds_ =
        std::max(survey_rounds_, rounds_for_all_pairs(static_cast<int>(members.size())));
  }
}

void Inquiry::replace_policy(const Policy& policy) {
  for (Policy& known : settings_.policies) {
    if (known.symptom == policy.symptom) known = policy;
  }
}

const Ledger& Inquiry::ledger() const {
  ledger_.grade();
  return ledger_;
}

const Explanation& Inquiry::explanation(Symptom symptom) const {
  if (const auto known = explanations_.find(symptom); known != explanations_.end()) {
    return known->second;
  }
  std::vector<bool> left_out(ledger_.ends().size());
  for (size_t end = 0; end < left_out.size(); ++end) left_out[end] = !ledger_.ends()[end].active;
  for (Policy policy : settings_.policies) {
    if (policy.symptom == symptom) {
      policy.may_join = join_rounds_ < kJoinRounds;
      return explanations_[symptom] =
                 explain(is_hard(symptom) ? ledger_ : ledger(), policy, left_out);
    }
    if (policy.symptom > symptom) break;
    const Explanation& earlier = explanation(policy.symptom);
    for (const EndFault& fault : earlier.ends) {
      if (fault.extent.confirmed || !is_hard(policy.symptom)) left_out[fault.end] = true;
    }
    for (const PoolFault& fault : earlier.pools) {
      for (const int end : fault.ends) left_out[end] = left_out[end] || !fault.partly;
    }
  }
  return explanations_[symptom];
}

// Ends that are gone, or that would only fail or corrupt again.
std::vector<bool> Inquiry::unusable() const {
  std::vector<bool> unusable(ledger_.ends().size());
  for (size_t end = 0; end < unusable.size(); ++end) unusable[end] = !ledger_.ends()[end].active;
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kCorruption}) {
    for (const EndFault& fault : explanation(symptom).ends) unusable[fault.end] = true;
    for (const PoolFault& fault : explanation(symptom).pools) {
      for (const int end : fault.ends) unusable[end] = true;
    }
  }
  return unusable;
}

std::optional<Batch> Inquiry::next() {
  if (auto batch = chase_failures()) return batch;
  if (auto batch = survey()) return batch;
  if (auto batch = fill_gaps()) return batch;
  if (auto batch = follow_up()) return batch;
  return replay();
}

std::optional<Batch> Inquiry::chase_failures() {
  if (failure_rounds_ >= kFailureRounds + (settings_.all_pairs ? survey_rounds_ : 0)) return {};
  for (const Symptom symptom : {Symptom::kUnreachable, Symptom::kCorruption}) {
    Seating seating(ledger_, std::vector<bool>(ledger_.ends().size()), settings_.avoided);
    // An end that is itself in question is a poor partner.
    std::set<int> asking;
    const std::vector<Wish>& wishes = explanation(symptom).wishes;
    for (const Wish& wish : wishes) asking.insert(wish.end);
    bool joins = false;
    for (Wish wish : wishes) {
      std::stable_partition(wish.partners.begin(), wish.partners.end(),
                            [&](int partner) { return !asking.contains(partner); });
      joins |= seating.seat(wish.end, wish.partners) && wish.joins;
    }
    if (seating.pairs().empty()) continue;
    ++failure_rounds_;
    join_rounds_ += joins ? 1 : 0;
    return Batch{Load::kBusy, seating.pairs()};
  }
  return std::nullopt;
}

std::optional<Batch> Inquiry::survey() {
  while (!surveyed()) {
    std::vector<Pair> planned = std::exchange(deferred_, {});
    if (planned.empty()) {
      std::vector<const std::vector<int>*> pools;
      for (const auto& [pool, members] : pools_) pools.push_back(&members);
      // Where pools share ports, a different one goes first each time.
      for (size_t i = 0; i < pools.size(); ++i) {
        const std::vector<int>& members = *pools[(i + survey_round_) % pools.size()];
        const int count = static_cast<int>(members.size());
        const int round = survey_round_ + (settings_.seed > 0 && count > 4 ? 2 : 0);
        for (const Pair pair : settings_.all_pairs ? round_robin(count, survey_round_)
                                                   : near_and_far(count, round, settings_.seed)) {
          planned.push_back({members[pair.a], members[pair.b]});
        }
      }
      ++survey_round_;
    }
    const std::vector<bool> out = unusable();
    std::set<Pair> avoided = settings_.avoided;
    const Explanation& failures = explanation(Symptom::kUnreachable);
    for (const PathFault& fault : failures.paths) avoided.insert(fault.pair);
    std::map<int, size_t> side;
    for (size_t i = 0; i < failures.splits.size(); ++i) {
      for (const int end : failures.splits[i].sides[1]) side[end] = i + 1;
    }
    Seating seating(ledger_, out, avoided);
    for (const auto& [a, b] : planned) {
      if (out[a] || out[b] || avoided.contains({a, b}) || (!side.empty() && side[a] != side[b])) {
        continue;
      }
      if (!seating.seat(a, b) && settings_.all_pairs) deferred_.push_back({a, b});
    }
    if (!seating.pairs().empty()) return Batch{Load::kSurvey, seating.pairs()};
  }
  return std::nullopt;
}

// Pairs the ends that the survey missed, through an odd count, a lost partner or a shared port.
std::optional<Batch> Inquiry::fill_gaps() {
  const std::vector<bool> out = unusable();
  const std::vector<End>& ends = ledger_.ends();
  const auto measured = [&](int end) {
    const std::vector<int>& own = ledger_.readings_of(end);
    return std::any_of(own.begin(), own.end(), [&](int index) {
      const Reading& reading = ledger_.readings()[index];
      const bool planned = ledger_.load(reading.round) == Load::kSurvey || wanted_since_[end] > 0;
      return reading.round >= wanted_since_[end] &&
             (reading.failed || (ledger_.timed(reading) && (planned || ledger_.established(end))));
    });
  };
  ledger_.grade();
  Seating seating(ledger_, out, settings_.avoided);
  for (const auto& [pool, members] : pools_) {
    std::vector<int> waiting;
    std::vector<int> others;
    for (const int end : members) {
      if (!out[end]) (measured(end) || fill_attempts_[end] >= 2 ? others : waiting).push_back(end);
    }
    for (const int end : waiting) {
      if (!seating.is_free(end)) continue;
      std::vector<int> partners;
      const auto offer = [&](const std::vector<int>& from, bool alike) {
        for (const int partner : from) {
          if (partners.size() < 32 && partner != end && seating.is_free(partner) &&
              (ends[partner].kind == ends[end].kind) == alike) {
            partners.push_back(partner);
          }
        }
      };
      // An end that is revisited is best judged with a partner that it was fine with.
      for (const int index : ledger_.readings_of(end)) {
        const Reading& reading = ledger_.readings()[index];
        const int peer = reading.pair.a + reading.pair.b - end;
        if (ledger_.timed(reading) && !ends[peer].implicated) partners.push_back(peer);
      }
      offer(wanted_since_[end] > 0 ? others : waiting, true);
      offer(wanted_since_[end] > 0 ? waiting : others, true);
      if (ledger_.readings_of(end).empty()) {
        offer(others, false);
        offer(waiting, false);
      }
      if (seating.seat(end, partners)) ++fill_attempts_[end];
    }
  }
  if (seating.pairs().empty()) return std::nullopt;
  return Batch{Load::kSurvey, seating.pairs()};
}

void Inquiry::record(const Batch& batch, const std::vector<std::optional<Reading>>& readings) {
  std::map<int, int> users;
  for (const auto& [a, b] : batch.pairs) {
    for (const int end : {a, b}) {
      for (const int port : ledger_.ends()[end].ports) ++users[port];
    }
  }
  const auto shares_a_port = [&](int end) {
    const std::vector<int>& ports = ledger_.ends()[end].ports;
    return std::any_of(ports.begin(), ports.end(), [&](int port) { return users[port] > 1; });
  };
  std::vector<Reading> taken;
  for (size_t i = 0; i < readings.size(); ++i) {
    if (!readings[i]) continue;
    Reading reading = *readings[i];
    const bool went_wrong = reading.failed || reading.corrupt;
    if (batch.replay && !went_wrong) continue;
    reading.control = i + batch.controls >= readings.size() && !went_wrong;
    // Which ports are shared may be known only once the round has run.
    if (shares_a_port(reading.pair.a) || shares_a_port(reading.pair.b)) reading.busbw.reset();
    taken.push_back(reading);
  }
  if (batch.replay) judge_replay(readings);
  ledger_.add_round(batch.load, std::move(taken));
  explanations_.clear();
  // Controls that dip may be telling that even this many pairs congest a link.
  if (batch.load == Load::kQuiet && !ledger().quiet(ledger_.rounds() - 1) &&
      quiet_divisor_ < 1 << 16) {
    quiet_divisor_ *= 4;
  }
}

void Inquiry::drop(int end) {
  if (std::exchange(ledger_.end(end).active, false)) explanations_.clear();
}

void Inquiry::revisit(const std::vector<int>& ends, bool failed) {
  for (const int end : ends) {
    ledger_.end(end).implicated |= failed;
    wanted_since_[end] = ledger_.rounds();
    fill_attempts_[end] = 0;
  }
  explanations_.clear();
}

}  // namespace diag::locate
