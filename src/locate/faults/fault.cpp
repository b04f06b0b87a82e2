#include "locate/faults/fault.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"

namespace diag::locate {
namespace {

size_t count_shared(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  std::vector<std::string> shared;
  std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(shared));
  return shared.size();
}

bool names_a_part(const Fault& fault) {
  return fault.scope == Scope::kRank || fault.scope == Scope::kGpu || fault.scope == Scope::kNic;
}

// Whether `cause` accounts for `effect`, which has a suspect on the same node.
bool accounts_for(const Fault& cause, const Fault& effect, const Suspect& suspect) {
  const bool same_mode = cause.mode == effect.mode;
  const Suspect& culprit = cause.suspects.front();
  // A link that loses packets and is slow has one fault. It is called slow, unless that only warns.
  if (std::minmax(cause.mode, effect.mode) == std::minmax(FaultMode::kLossy, FaultMode::kSlow)) {
    const bool same_part = cause.scope == Scope::kNode || culprit.rank == suspect.rank;
    const bool leads = cause.mode == FaultMode::kSlow || effect.scope == Scope::kPath
                           ? cause.severity >= effect.severity
                           : cause.severity > effect.severity;
    return same_part && leads && cause.probe == effect.probe;
  }
  if (effect.scope == Scope::kPath) {
    const bool same_end = !culprit.rank || !suspect.rank || culprit.rank == suspect.rank;
    // A warning about an endpoint does not excuse a path that fails.
    return same_end && cause.severity >= effect.severity &&
           (same_mode || cause.mode == FaultMode::kUnreachable);
  }
  if (!same_mode) return false;
  if (cause.scope == Scope::kNode) {
    // A node that is slow inside may have a slow NIC as well.
    return names_a_part(effect) && cause.severity >= effect.severity &&
           (cause.probe == effect.probe || is_hard(cause.mode));
  }
  if (effect.scope == Scope::kNode) return effect.probe != "link" && effect.domain.empty();
  return cause.scope == Scope::kGpu && effect.scope == Scope::kNic && culprit.rank == suspect.rank;
}

}  // namespace

Severity severity_of(const FaultMetrics& metrics, const Thresholds& thresholds) {
  return metrics.ratio < thresholds.fail ? Severity::kFail : Severity::kWarn;
}

Direction reversed(Direction direction) {
  if (direction == Direction::kBoth) return direction;
  return direction == Direction::kSend ? Direction::kReceive : Direction::kSend;
}

Direction combined(Direction a, Direction b) { return a == b ? a : Direction::kBoth; }

std::string identity_of(const Fault& fault) {
  std::vector<std::string> parts;
  parts.reserve(fault.suspects.size());
  for (const Suspect& suspect : fault.suspects) {
    parts.push_back(fmt::format("{}\n{}\n{}", suspect.node, suspect.rank.value_or(-1),
                                suspect.rank ? "" : suspect.nic.value_or("")));
  }
  for (const std::vector<std::string>& group : fault.groups) parts.push_back(join(group, "\n"));
  std::sort(parts.begin(), parts.end());
  return fmt::format("{} {} {} {}", name_of(fault.mode), name_of(fault.scope),
                     parts.empty() ? fault.where : "", join(parts, "\t"));
}

Fault& add_boundary(std::vector<Fault>& faults, Fault boundary) {
  for (std::vector<std::string>& group : boundary.groups) std::sort(group.begin(), group.end());
  for (Fault& known : faults) {
    if (known.scope != Scope::kBoundary || known.mode != boundary.mode) continue;
    for (const size_t flip : {0U, 1U}) {
      const auto shared = [&](size_t own, size_t other) {
        return count_shared(known.groups[own], boundary.groups[other ^ flip]);
      };
      if (shared(0, 1) + shared(1, 0) > 0 || shared(0, 0) == 0 || shared(1, 1) == 0) continue;
      for (const size_t side : {0U, 1U}) {
        std::vector<std::string> both;
        std::set_union(known.groups[side].begin(), known.groups[side].end(),
                       boundary.groups[side ^ flip].begin(), boundary.groups[side ^ flip].end(),
                       std::back_inserter(both));
        known.groups[side] = std::move(both);
      }
      const Direction direction =
          combined(known.metrics.direction,
                   flip ? reversed(boundary.metrics.direction) : boundary.metrics.direction);
      if (boundary.metrics.ratio < known.metrics.ratio) {
        known.metrics = boundary.metrics;
        known.probe = boundary.probe;
      }
      known.metrics.direction = direction;
      known.severity = std::max(known.severity, boundary.severity);
      return known;
    }
  }
  return faults.emplace_back(std::move(boundary));
}

std::vector<Fault> fold(std::vector<Fault> faults) {
  std::vector<Fault> distinct;
  std::map<std::string, size_t> by_identity;
  for (Fault& fault : faults) {
    if (fault.scope == Scope::kBoundary) {
      add_boundary(distinct, std::move(fault));
      continue;
    }
    const auto [place, first] = by_identity.try_emplace(identity_of(fault), distinct.size());
    if (first) {
      distinct.push_back(std::move(fault));
    } else if (fault.severity > distinct[place->second].severity) {
      distinct[place->second] = std::move(fault);
    }
  }
  std::multimap<std::string, size_t> causes;
  for (size_t i = 0; i < distinct.size(); ++i) {
    if (names_a_part(distinct[i]) || distinct[i].scope == Scope::kNode) {
      causes.emplace(distinct[i].suspects.front().node, i);
    }
  }
  std::vector<bool> explained(distinct.size());
  for (size_t i = 0; i < distinct.size(); ++i) {
    for (const Suspect& suspect : distinct[i].suspects) {
      for (auto [cause, last] = causes.equal_range(suspect.node); cause != last; ++cause) {
        Fault& candidate = distinct[cause->second];
        if (cause->second == i || explained[cause->second] ||
            !accounts_for(candidate, distinct[i], suspect)) {
          continue;
        }
        explained[i] = true;
        candidate.severity = std::max(candidate.severity, distinct[i].severity);
      }
    }
  }
  std::vector<Fault> folded;
  for (size_t i = 0; i < distinct.size(); ++i) {
    if (!explained[i]) folded.push_back(std::move(distinct[i]));
  }
  return folded;
}

}  // namespace diag::locate
