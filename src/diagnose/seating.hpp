#pragma once

#include <algorithm>
#include <set>

#include "diagnose/ledger.hpp"

namespace diag::locate {

// Fills one round with pairs, so that no end and no port is used twice.
class Seating {
 public:
  // Ends that are `taken` from the start are never seated.
  Seating(const Ledger& ledger, std::vector<bool> taken, const std::set<Pair>& avoided)
      : ledger_(ledger), taken_(std::move(taken)), avoided_(avoided) {}

  bool is_free(int end) const {
    const std::vector<int>& ports = ledger_.ends()[end].ports;
    return !taken_[end] && std::none_of(ports.begin(), ports.end(),
                                        [&](int port) { return ports_.contains(port); });
  }

  bool seat(int a, int b) {
    if (a == b || !is_free(a) || !is_free(b) || avoided_.contains(Pair{a, b}.sorted()))
      return false;
    for (const int end : {a, b}) {
      taken_[end] = true;
      ports_.insert(ledger_.ends()[end].ports.begin(), ledger_.ends()[end].ports.end());
    }
    ++in_pool_[ledger_.ends()[a].pool];
    pairs_.push_back(Pair{a, b}.sorted());
    return true;
  }

  // With the first partner that is free.
  bool seat(int end, const std::vector<int>& partners) {
    return is_free(end) && std::any_of(partners.begin(), partners.end(),
                                       [&](int partner) { return seat(end, partner); });
  }

  size_t in_pool(int pool) const {
    const auto found = in_pool_.find(pool);
    return found == in_pool_.end() ? 0 : found->second;
  }
  const std::vector<Pair>& pairs() const { return pairs_; }

 private:
  const Ledger& ledger_;
  std::vector<bool> taken_;
  const std::set<Pair>& avoided_;
  std::set<int> ports_;
  std::map<int, size_t> in_pool_;
  std::vector<Pair> pairs_;
};

}  // namespace diag::locate
