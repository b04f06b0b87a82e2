#pragma once

#include <algorithm>
#include <set>

#include "locate/evidence/pair_results.hpp"

namespace diag::locate {

// Fills one round with pairs, so that no endpoint and no port is used twice.
class RoundBuilder {
 public:
  // Endpoints that are `taken` from the start are never paired.
  RoundBuilder(const PairResults& pair_results, std::vector<bool> taken,
               const std::set<Pair>& avoided)
      : pair_results_(pair_results), taken_(std::move(taken)), avoided_(avoided) {}

  bool is_free(int endpoint) const {
    const std::vector<int>& ports = pair_results_.endpoints()[endpoint].ports;
    return !taken_[endpoint] && std::none_of(ports.begin(), ports.end(),
                                             [&](int port) { return ports_.contains(port); });
  }

  bool add(int a, int b) {
    if (a == b || !is_free(a) || !is_free(b) || avoided_.contains(Pair{a, b}.sorted()))
      return false;
    for (const int endpoint : {a, b}) {
      taken_[endpoint] = true;
      ports_.insert(pair_results_.endpoints()[endpoint].ports.begin(),
                    pair_results_.endpoints()[endpoint].ports.end());
    }
    ++in_group_[pair_results_.endpoints()[a].pairing_group];
    pairs_.push_back(Pair{a, b}.sorted());
    return true;
  }

  // With the first partner that is free.
  bool add(int endpoint, const std::vector<int>& partners) {
    return is_free(endpoint) && std::any_of(partners.begin(), partners.end(),
                                            [&](int partner) { return add(endpoint, partner); });
  }

  size_t in_group(int pairing_group) const {
    const auto found = in_group_.find(pairing_group);
    return found == in_group_.end() ? 0 : found->second;
  }
  const std::vector<Pair>& pairs() const { return pairs_; }

 private:
  const PairResults& pair_results_;
  std::vector<bool> taken_;
  const std::set<Pair>& avoided_;
  std::set<int> ports_;
  std::map<int, size_t> in_group_;
  std::vector<Pair> pairs_;
};

}  // namespace diag::locate
