#include "locate/search/pairing.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace diag::locate {
namespace {

int rounded_to_even(int count) { return count + count % 2; }

std::vector<Pair> without_the_absent(std::vector<Pair> pairs, int count) {
  std::erase_if(pairs, [&](Pair pair) { return std::max(pair.a, pair.b) >= count; });
  return pairs;
}

// Each position's far partner. A stride with no factor in common with the number of neighbouring
// pairs visits them all before it returns.
std::vector<int> far_partners(int even_count) {
  const int half = even_count / 2;
  int stride = half / 2;
  while (std::gcd(stride, half) != 1) --stride;
  std::vector<int> partners(even_count);
  for (int i = 0; i < half; ++i) {
    const int other = 2 * ((i + stride) % half);
    partners[2 * i + 1] = other;
    partners[other] = 2 * i + 1;
  }
  return partners;
}

}  // namespace

int rounds_for_all_pairs(int count) { return count < 2 ? 0 : rounded_to_even(count) - 1; }

std::vector<Pair> round_robin(int count, int round) {
  if (count < 2) return {};
  const int circle = rounded_to_even(count) - 1;
  round %= circle;
  std::vector<Pair> pairs = {{round, circle}};
  for (int step = 1; step <= circle / 2; ++step) {
    pairs.push_back(Pair{(round + step) % circle, (round + circle - step) % circle}.sorted());
  }
  return without_the_absent(std::move(pairs), count);
}

std::vector<Pair> near_and_far(int count, int round, unsigned seed) {
  if (count <= 4) return round_robin(count, round);
  const int even_count = rounded_to_even(count);
  const std::vector<int> far = far_partners(even_count);
  std::vector<int> order(even_count);
  std::iota(order.begin(), order.end(), 0);
  if (round == 1) {
    for (int i = 0; i < even_count; i += 2) order[i] = far[i + 1];
  } else if (round > 1) {
    std::mt19937 random(seed * 1000 + round);
    // The ring joins even positions to odd ones. Without a pair of one kind, every other position
    // could be slow, and no healthy pair be tested.
    const auto will_do = [&] {
      bool closes_odd_cycle = false;
      for (int i = 0; i < even_count; i += 2) {
        if ((order[i] ^ 1) == order[i + 1] || far[order[i]] == order[i + 1]) return false;
        closes_odd_cycle |= order[i] % 2 == order[i + 1] % 2;
      }
      return closes_odd_cycle;
    };
    // A fifth of all draws or more will. std::shuffle differs between libraries.
    for (int draws = 0; draws < 100 && !will_do(); ++draws) {
      for (int i = even_count - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);
    }
  }
  std::vector<Pair> pairs;
  for (int i = 0; i < even_count; i += 2) pairs.push_back(Pair{order[i], order[i + 1]}.sorted());
  return without_the_absent(std::move(pairs), count);
}

}  // namespace diag::locate
