#pragma once

#include "rules/rule.hpp"

namespace diag::rules {

// The symptom's bit in a rule's `explains`. A config or hardware finding with no error text is a
// fact rather than a symptom, and has none.
Kinds kind_to_explain(const Finding& finding);

// A symptom, and what is known about the places that it involves.
struct CauseContext {
  CauseContext(const ClusterFacts& whole, const Finding& seen);
  bool says(std::string_view words) const;

  const ClusterFacts& cluster;
  const Finding& finding;
  std::vector<const NodeView*> nodes;  // the suspects', or all if there are none
  std::string text;                    // the error, and NCCL's warnings at the suspects
  std::string cured_by;
};

// How a cause ranks beside a finding of the rules that explains the same symptom.
enum class CauseWeight {
  kSure,       // leads
  kShared,     // leads, and the symptoms that it explains are one finding
  kOtherwise,  // holds only if there is no such finding
  kHint,       // the same, and too general to replace the symptom's own action
};

// Where the cause lies, as seen from a rank that reports it.
enum class CausePlace { kOwnNode, kBetweenNodes, kWholeJob };

// What a symptom's error text or cure shows, together with the facts.
struct Cause {
  const char* id;
  CauseWeight weight;
  CausePlace place;
  // A sentence, if this is the cause.
  std::optional<std::string> (*test)(const CauseContext&);
  // These are left out where a rule has the same id.
  Remedy remedy = Remedy::kNone;
  const char* meaning = nullptr;
  const char* action = nullptr;
};

std::optional<std::string> setting_at_fault(const CauseContext& c);

// The most specific first.
std::span<const Cause> all_causes();

}  // namespace diag::rules
