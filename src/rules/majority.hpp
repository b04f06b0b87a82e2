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

  // These need a usual value. "400 on 7 of 8".
  std::string describe() const {
    if constexpr (std::is_floating_point_v<T>) {
      return fmt::format("{:g} on {} of {}", *usual(), votes(*usual()), voters_);
    } else {
      return fmt::format("{} on {} of {}", *usual(), votes(*usual()), voters_);
    }
  }
  Json evidence(const T& value) const {
    return {{"value", value},
            {"usual", *usual()},
            {"agreeing", votes(*usual())},
            {"compared", voters_}};
  }

 private:
  std::map<T, size_t> counts_;
  size_t voters_ = 0;
};

}  // namespace diag::rules
