#pragma once

#include <map>

namespace diag {

// Numbers keys in the order in which they are first seen.
template <class Key>
class Numbering {
 public:
  int operator()(const Key& key) {
    return numbers_.try_emplace(key, static_cast<int>(numbers_.size())).first->second;
  }

 private:
  std::map<Key, int> numbers_;
};

}  // namespace diag
