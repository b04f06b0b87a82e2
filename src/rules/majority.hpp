#pragma once

#include <fmt/format.h>

#include <map>
#include <optional>
#include <string>

#include "base/json.hpp"

namespace diag::rules {

// Counts the values that peers have, to find the odd one out.
template <class T>
class Majority {
 public:
  void add(const std::optional<T>& value) {
    if (!value) return;
    ++counts_[*value];
    ++voters_;
  }

  // What at least two thirds of at least three voters have. With less, no one is odd.
  std::optional<T> usual() const {
    for (const auto& [value, count] : counts_) {
      if (voters_ >= 3 && count * 3 >= voters_ * 2) return value;
    }
    return std::nullopt;
  }

  bool differs(const std::optional<T>& value) const { return value && usual() && value != usual(); }
  bool is_below(const std::optional<T>& value) const { return value && value < usual(); }
  size_t voters() const { return voters_; }
  size_t votes(const T& value) const { return counts_.contains(value) ? counts_.at(value) : 0; }
  const std::map<T, size_t>& counts() const { return counts_; }

  // The highest, however few have it.
  std::optional<T> best() const {
    return counts_.empty() ? std::nullopt : std::optional(counts_.rbegin()->first);
  }

  // "400 on 7 of 8". These need a usual value, unless they are given another reference.
  std::string describe(const std::optional<T>& reference = std::nullopt) const {
    const T shown = reference ? *reference : *usual();
    if constexpr (std::is_floating_point_v<T>) {
      return fmt::format("{:g} on {} of {}", shown, votes(shown), voters_);
    } else {
      return fmt::format("{} on {} of {}", shown, votes(shown), voters_);
    }
  }
  Json evidence(const T& value, const std::optional<T>& reference = std::nullopt) const {
    const T shown = reference ? *reference : *usual();
    return {{"value", value}, {"usual", shown}, {"agreeing", votes(shown)}, {"compared", voters_}};
  }

 private:
  std::map<T, size_t> counts_;
  size_t voters_ = 0;
};

}  // namespace diag::rules
