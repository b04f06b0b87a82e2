#pragma once

#include <initializer_list>

#include "base/library.hpp"

namespace diag::backend {

// A vendor function that returns a status, with the name that a message about it needs.
template <class... Arguments>
struct Symbol {
  const char* name = nullptr;
  int (*function)(Arguments...) = nullptr;

  explicit operator bool() const { return function != nullptr; }
  void find(const Library& library, const char* symbol) { library.find(name = symbol, function); }
  void require(const Library& library, const char* symbol) {
    library.require(name = symbol, function);
  }
};

// The first of the names that loads. Throws the LibraryError of the first name if none does.
inline Library load_first(std::initializer_list<const char*> names) {
  std::string first_error;
  for (const char* name : names) {
    try {
      return Library(name);
    } catch (const LibraryError& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  throw LibraryError(first_error);
}

}  // namespace diag::backend
